from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils._model.objects.node import Node
from plugins.plugin_utils._model.objects.pod import Pod
from plugins.plugin_utils._model.objects.selectors import NodeAffinity, Requirement, Selector, Taint, Toleration
from plugins.plugin_utils._model.scheduling.filters import NodeFilter

KEYS, VALUES = st.sampled_from("kl"), st.sampled_from("123")
LABELS = st.dictionaries(KEYS, VALUES)
OPERATORS = st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"])
REQUIREMENTS = st.builds(Requirement, KEYS, OPERATORS, st.lists(VALUES, min_size=1, max_size=2).map(tuple))
NAME_REQUIREMENTS = st.builds(
    Requirement, st.just("metadata.name"), st.sampled_from(["In", "NotIn"]), st.tuples(VALUES)
)
TERMS = st.tuples(
    *(st.lists(strategy, max_size=2).map(tuple).map(Selector) for strategy in (REQUIREMENTS, NAME_REQUIREMENTS))
)
TAINTS = st.builds(Taint, KEYS, VALUES, st.sampled_from(["NoSchedule", "PreferNoSchedule"]))


@given(
    st.lists(st.tuples(LABELS, st.lists(TAINTS, max_size=1).map(tuple)), min_size=4, max_size=8),
    st.dictionaries(KEYS, VALUES, max_size=1),
    st.none() | st.lists(TERMS, max_size=2).map(tuple).map(NodeAffinity),
    st.lists(st.builds(Toleration, KEYS, st.sampled_from(["Equal", "Exists"]), VALUES)).map(tuple),
)
def test_the_node_filter_agrees_with_can_run_on(rows, selector, affinity, tolerations):
    nodes = [Node(str(index), labels=labels, taints=taints) for index, (labels, taints) in enumerate(rows)]
    pod = Pod("shop", "web", node_selector=selector, affinity=affinity, tolerations=tolerations)
    expected = sum(1 << index for index, node in enumerate(nodes) if pod.can_run_on(node))
    assert NodeFilter(nodes, {}, ()).get_eligible_nodes(pod) == expected
