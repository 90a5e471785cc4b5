---
# Run from the repository's root, in the lab's network namespace:
#   python -m tests.lab.harness build
#   python -m tests.lab.harness run molecule test
ansible:
  executor:
    backend: ansible-playbook
    args:
      ansible_playbook:
        - --inventory=${HEADROOM_LAB_INVENTORY}
  env:
    # Molecule would otherwise replace the lab's ansible.cfg with its own.
    ANSIBLE_CONFIG: ${ANSIBLE_CONFIG}

# The collection is used in place, through a symlink in .cache/collections.
prerun: false

scenario:
  create_sequence: [create]
  converge_sequence: [create, converge]
  destroy_sequence: [destroy]
  # Destroy comes first, because Molecule skips create after a run that was killed.
  test_sequence: [destroy, create, converge, idempotence, verify, destroy]
