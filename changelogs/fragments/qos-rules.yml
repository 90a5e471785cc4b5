---
breaking_changes:
  - >-
    The ``qos`` filter classifies only kinds with a known pod template. Any other custom resource gets a result with
    ``skipped`` set and a null ``qos_class``. Add ``rejectattr('skipped')`` before a test of every result's class, and
    read the pods of such a resource with ``qos_info``.
minor_changes:
  - The ``qos`` filter takes ``kubernetes_version``, and knows the rules of 1.37 for empty and partial pod-level resources.
bugfixes:
  - The audit and ``qos_info`` suggest no patch or limits for add-ons that an installer owns, such as CoreDNS.
  - The ``qos`` filter accepts a container without a name, as in a Knative Service, and spaces around a quantity.
  - A custom resource that is named like a built-in kind, such as an OpenKruise StatefulSet, gets no patch for that kind.
  - A quantity with a binary unit is capped at 2^63 - 1, as in Kubernetes.
