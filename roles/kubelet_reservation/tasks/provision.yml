---
- name: Write the config of a node that has yet to join
  headroom.kubelet._step:
    step: provision_node
  become: true
