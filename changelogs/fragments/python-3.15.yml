---
breaking_changes:
  - >-
    The controller needs Python 3.15, ansible-core 2.22 and the ``kubernetes`` client 37, or later releases. To upgrade,
    create an environment with Python 3.15 and run ``pip install ansible-core -r requirements.txt`` in it. Nodes still
    need only Python 3.8.
  - >-
    The start of a kubelet's unit is bounded by ``kubelet_reservation_proof_timeout`` (180 s by default), and no longer by
    fixed timeouts of 300 s and 60 s. Raise it for nodes whose unit needs longer, such as a slow k3s or RKE2 server.
minor_changes:
  - kubelet_config - the option ``timeout`` bounds the waits of a restart.
bugfixes:
  - >-
    The kubelet is started only once the container runtime answers CRI calls. On a node with many images, a valid change
    was reverted, and the revert could fail too.
known_issues:
  - >-
    With cryptography 51, ansible-core 2.22.1 prints a warning about DSA at each start, before it loads any collection.
    ``PYTHONWARNINGS='ignore:DSA is deprecated'`` removes that warning and no other.
