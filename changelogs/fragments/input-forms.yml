---
breaking_changes:
  - >-
    An unquoted window time that YAML can't tell from a time without a colon is refused. This includes ``10:00``,
    ``15:00`` and ``20:00``, which are the numbers 600, 900 and 1200. Quote the time, as in ``"20:00"``.
  - >-
    ``y``, ``n``, ``t`` and ``f`` are booleans in the drain's ``force`` and ``delete_emptydir_data`` too. Give a
    namespace with such a name in a list, as in ``["t"]``.
  - >-
    The ``reservation`` module and the ``allocatable`` filter refuse a config of another ``kind`` or a task's registered
    result, which they read as an empty config. Pass the KubeletConfiguration.
minor_changes:
  - Reservations, thresholds and grace periods can be written as kubelet flags, such as ``cpu=10m,memory=100Mi``.
  - Every duration accepts both a number of seconds and Go's syntax, such as ``1m30s``.
  - The ``kubelet_config`` module edits the KubeletConfiguration in a kubeadm file with several documents.
  - >-
    The plan warns about soft eviction without ``evictionMaxPodGracePeriod``, about ``containerfs`` thresholds, and
    about misplaced or misspelt reservation keys that the kubelet ignores.
  - A reservation of huge pages is refused with a message that says that the kubelet does not support it.
bugfixes:
  - The ``reservation`` module and the ``allocatable`` filter unwrap a ``/configz`` reply instead of ignoring it.
  - The reasons of the ``measured`` profile name its minimum where that decides the value.
