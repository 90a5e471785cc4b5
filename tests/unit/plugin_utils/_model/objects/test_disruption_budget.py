import pytest

from plugins.plugin_utils._model.objects.disruption_budget import DisruptionBudget
from plugins.plugin_utils._model.objects.pod import Pod


@pytest.mark.parametrize(("spec", "matches"), [({}, False), ({"selector": {}}, True)])
def test_an_absent_selector_matches_no_pod_and_an_empty_selector_matches_the_namespace(spec, matches):
    budget = DisruptionBudget.from_api({"metadata": {"namespace": "shop", "name": "b"}, "spec": spec})
    assert budget.matches(Pod("shop", "p")) is matches
    assert not budget.matches(Pod("other", "p"))
