import pytest

from plugins.plugin_utils._model.objects.selectors import parse_selector


@pytest.mark.parametrize(
    ("text", "matches"),
    [
        ("app=web", True),
        ("app == web, tier", True),
        ("app!=web", False),
        ("absent!=web", True),
        ("app in (db, web),!absent", True),
        ("app notin (db,web)", False),
        ("tier>2", True),
        ("tier<2", False),
    ],
)
def test_parse_selector_accepts_kubectl_syntax(text, matches):
    assert parse_selector(text).matches({"app": "web", "tier": "3"}) is matches


@pytest.mark.parametrize("text", ["", "a=b,", "a=b c", "a in b", "a in (b c)", "=b"])
def test_parse_selector_rejects_malformed_text(text):
    with pytest.raises(ValueError, match="not a label selector"):
        parse_selector(text)
