"""Role variables for a playbook run."""


def build_variables(**values):
    """Return `values` with the role's prefix added to each name."""
    return {f"kubelet_reservation_{name}": value for name, value in values.items()}


def build_memory_variables(amount, **values):
    """Return role variables that set systemReserved.memory to `amount`, in addition to `values`."""
    return build_variables(system={"memory": amount}, **values)


FAST_ROLLOUT = build_variables(strategy="auto", settle=1)
"""Role variables that skip an unnecessary drain and shorten verification."""
