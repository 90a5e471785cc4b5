"""Byte-preserving edits of config files in the formats that people and tools write."""

import json
import re

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from plugins.plugin_utils._model.config.comparison import stringify_quantities
from plugins.plugin_utils._model.config.editor import set_keys
from plugins.plugin_utils._model.config.parser import parse_config
from plugins.plugin_utils._model.kubelet.state import decode_file
from plugins.plugin_utils._model.primitives.problem import ProblemError
from plugins.plugin_utils._template import render_settings

KIND = "kind: KubeletConfiguration\n"
CPU = {"kubeReserved": {"cpu": "1"}}
BLOCK = 'kubeReserved:\n  cpu: "1"\n'
JSON_KIND = '"kind": "KubeletConfiguration"'


def edit_config(text, settings=CPU):
    return set_keys(text, "config.yaml", settings, render_settings)


def get_edit_error(text, settings=CPU):
    with pytest.raises(ProblemError) as error_info:
        edit_config(text, settings)
    return str(error_info.value)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (KIND, KIND + BLOCK),
        (KIND.strip(), KIND + BLOCK.strip()),
        (f"\ufeff{KIND}", f"\ufeff{KIND}{BLOCK}"),
        (f"---\n{KIND}...\n", f"---\n{KIND}{BLOCK}...\n"),
        (f"%YAML 1.1\n---\n{KIND}---\n", f"%YAML 1.1\n---\n{KIND}{BLOCK}---\n"),
        (f"# 予約 🙂\n{KIND}# kubeReserved:\n#   cpu: 2\n", f"# 予約 🙂\n{KIND}{BLOCK}# kubeReserved:\n#   cpu: 2\n"),
        (f"{KIND}clusterDNS:\n    - 10.0.0.1  \n\n", f"{KIND}clusterDNS:\n    - 10.0.0.1  \n{BLOCK}\n"),
        (f"{KIND}note: |\n  # text\n\n# end\n", f"{KIND}note: |\n  # text\n{BLOCK}\n# end\n"),
        (f"{KIND}a: 1\na: 2\nlogging:\n", f"{KIND}a: 1\na: 2\nlogging:\n{BLOCK}"),
        (f"  {KIND}", f'  {KIND}  kubeReserved:\n    cpu: "1"\n'),
        (f"kubeReserved: {{}} # память\n{KIND}", f"# память\n{BLOCK}{KIND}"),
        (f"kubeReserved:\n{KIND}", BLOCK + KIND),
        (f"kubeReserved:\n    cpu:\t1\t# زيادة\n{KIND}", f'kubeReserved:\n    cpu:\t"1"\t# زيادة\n{KIND}'),
        (f"kubeReserved:\n  pid: '9' # why\n{KIND}", f'kubeReserved:\n  # why\n  cpu: "1"\n{KIND}'),
        (f"'kubeReserved': {{pid: '9', cpu: 2}} # é\n{KIND}", f"'kubeReserved': {{cpu: \"1\"}} # é\n{KIND}"),
        (f"{KIND}a: &a 1\nb: *a\n", f"{KIND}a: &a 1\nb: *a\n{BLOCK}"),
        (f"{KIND}a: &a {{cpu: 2m}}\nkubeReserved: *a\n", f"{KIND}a: &a {{cpu: 2m}}\n{BLOCK}"),
        ('{"kind":"KubeletConfiguration"}', '{"kind":"KubeletConfiguration", "kubeReserved": {"cpu": "1"}}'),
        (f"{{\n\t{JSON_KIND}\n}}\n", f'{{\n\t{JSON_KIND},\n\t"kubeReserved": {{"cpu": "1"}}\n}}\n'),
        (
            f'{{\n  "kubeReserved": {{\n    "cpu": "70m",\n    "pid": "9"\n  }},\n  {JSON_KIND}\n}}',
            f'{{\n  "kubeReserved": {{\n    "cpu": "1"\n  }},\n  {JSON_KIND}\n}}',
        ),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_edit_changes_only_the_requested_key(before, after, newline):
    if "\n" in before:
        before, after = before.replace("\n", newline), after.replace("\n", newline)
    assert edit_config(before) == after
    assert edit_config(after) == after


CLUSTER = "# 予約\nkind: ClusterConfiguration\nkubeReserved: {cpu: 2}\n"


@pytest.mark.parametrize(
    ("prefix", "suffix"),
    [
        (f"{CLUSTER}---\n", ""),
        ("", f"---\n{CLUSTER}"),
        (f"\ufeff---\n{CLUSTER}...\n--- # kubelet\n", f"\n# proxy\n---\n{CLUSTER}---"),
        (f"---\n---\n{CLUSTER}note: |\n  ---\n---\n", "...\n"),
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_only_the_kubelet_document_of_a_kubeadm_file_is_edited(prefix, suffix, newline):
    before, after = ((prefix + text + suffix).replace("\n", newline) for text in (KIND, KIND + BLOCK))
    assert edit_config(before) == edit_config(after) == after
    assert edit_config(after, {"kubeReserved": None}) == before


def test_errors_in_a_kubeadm_file_have_its_line_numbers():
    assert "at line 6 and again at line 8" in get_edit_error(f"{CLUSTER}---\n{KIND}{BLOCK}{BLOCK}")
    assert "at lines 4 and 6" in get_edit_error(f"{CLUSTER}---\n{KIND}---\n{KIND}")
    assert "no KubeletConfiguration among its 2 documents" in get_edit_error(f"{CLUSTER}---\n{CLUSTER}")


def test_a_kubeadm_file_is_rejected_as_the_config_of_a_kubelet():
    with pytest.raises(ProblemError, match="to a file of its own"):
        parse_config(f"{CLUSTER}---\n{KIND}", "config.yaml")


def test_removing_a_key_preserves_its_comments():
    text = f"enforceNodeAllocatable:\n- pods # always\n- kube-reserved\n{KIND}reservedSystemCPUs: '0'"
    assert (
        edit_config(text, {"enforceNodeAllocatable": None, "reservedSystemCPUs": None}) == f"# always\n{KIND.strip()}"
    )


def test_numbers_are_quoted_and_null_entries_omitted():
    settings = stringify_quantities(
        {"kubeReserved": {"cpu": 0.5, "pid": 1000, "memory": None}, "reservedSystemCPUs": 0}
    )
    assert edit_config(KIND, settings) == f'{KIND}kubeReserved:\n  cpu: "0.5"\n  pid: "1000"\nreservedSystemCPUs: "0"\n'


def test_template_syntax_in_a_value_is_not_evaluated():
    settings = {"featureGates": {"on": True, "a b": "{{ 1 + 1 }} # x"}}
    assert yaml.safe_load(render_settings(settings)) == settings


NESTED_ALIASES = "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (f"{BLOCK}{KIND}{BLOCK}", "sets kubeReserved at line 1 and again at line 4"),
        (f"{KIND}{BLOCK}  cpu: 2m\n", "sets cpu at line 3 and again at line 4"),
        (f"{KIND}KubeReserved: {{}}\n", "KubeReserved at line 2, which the kubelet ignores"),
        (f"{KIND}kubeReserved: &r {{cpu: 2m}}\nsystemReserved: *r\n", "without changing something else"),
        (f"{KIND}kubeReserved:\n\tcpu: 2m\n", "not valid YAML or JSON at line 3"),
        (f"{KIND}a: !!bool maybe\n", "not valid YAML"),
        (f"{KIND}---\n{KIND}", "several YAML documents"),
        ("kind: Config\nusers: []\n", "not a KubeletConfiguration: it has a Config"),
        ("", "it has no `kind`"),
        (f"{KIND}a0: &a0 [x]\n{NESTED_ALIASES}", "once its aliases are expanded"),
        (f"{KIND}a: &a [*a]\n", "once its aliases are expanded"),
        (f"{KIND}a: {'[' * 60}{']' * 60}", "nests over 50 deep"),
    ],
    ids=lambda value: value[-30:],
)
def test_error_for_uneditable_config_names_the_cause(text, expected_message):
    assert expected_message in get_edit_error(text)


def test_invalid_utf8_is_rejected_with_line_number():
    with pytest.raises(ProblemError, match="not UTF-8 at line 2"):
        decode_file("config.yaml", "YQoj6Q==")


SCALARS = st.sampled_from(["1", "500m", "1Gi", "10%", "a # b", "é: ü"])
MAPS = st.dictionaries(st.sampled_from(["cpu", "memory", "pid"]), SCALARS, max_size=3)
VALUES = SCALARS | MAPS | st.lists(SCALARS | MAPS, max_size=2)
MANAGED_KEYS = ["kubeReserved", "systemReserved", "reservedMemory"]


@st.composite
def generate_config(draw):
    """Generate a config's text, the text of each top-level entry (empty for JSON), and its values."""
    values = draw(st.dictionaries(st.sampled_from([*MANAGED_KEYS, "logging", "clusterDNS", "maxPods"]), VALUES))
    values = dict(draw(st.permutations([*values.items(), ("kind", "KubeletConfiguration")])))
    if draw(st.integers(0, 4)) == 0:
        return json.dumps(values, indent=draw(st.sampled_from([None, 2, "\t"]))), {}, values
    numbers, entries = iter(range(1000)), {}
    for key, value in values.items():
        flow, indent = draw(st.sampled_from([False, None])), draw(st.sampled_from([2, 4]))
        lines = yaml.safe_dump({key: value}, default_flow_style=flow, indent=indent, allow_unicode=True)
        lines = lines if not lines.startswith("{") else f"{lines.strip()[1:-1]}\n"
        line_suffixes = st.sampled_from(["", "  ", " # заметка{}.", "\n# 注{}.", "\n\n   # 🙂{}."])
        entries[key] = "".join(f"{line}{draw(line_suffixes).format(next(numbers))}\n" for line in lines.splitlines())
    text = draw(st.sampled_from(["", "\ufeff", "---\n"])) + "".join(entries.values())
    text = draw(st.sampled_from([text, text.removesuffix("\n"), f"{text}...\n"]))
    return text.replace("\n", draw(st.sampled_from(["\n", "\r\n", "\r"]))), entries, values


@given(generate_config(), st.dictionaries(st.sampled_from(MANAGED_KEYS), st.none() | VALUES, min_size=1))
def test_edit_of_arbitrary_config_preserves_other_keys_and_comments(config, settings):
    text, entries, values = config
    edited = edit_config(text, settings)
    expected = {key: value for key, value in (values | settings).items() if value is not None}
    assert (json.loads(edited) if not entries else yaml.safe_load(edited)) == expected
    comments = re.compile(r"# (?:заметка|注|🙂)\d+\.")
    assert sorted(comments.findall(edited)) == sorted(comments.findall(text))
    lines = iter(edited.removeprefix("\ufeff").splitlines())
    untouched_lines = (
        line for key, entry in entries.items() if key not in settings for line in entry.splitlines() if line
    )
    assert all(line in lines for line in untouched_lines)
    assert set(re.findall(r"\r\n|\r|\n", edited)) <= (set(re.findall(r"\r\n|\r|\n", text)) or {"\n"})
    assert edited.startswith("\ufeff") == text.startswith("\ufeff")
    assert edit_config(edited, settings) == edited
    assert parse_config(edited, "config.yaml") == expected
