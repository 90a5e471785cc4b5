---
- name: Update the node
  headroom.kubelet._step:
    step: update_node
  become: true
