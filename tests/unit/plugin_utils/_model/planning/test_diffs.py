import json

import pytest

from plugins.plugin_utils._model.kubelet.journal import FileEdit
from plugins.plugin_utils._model.planning.diffs import render_diff

KIND = "kind: KubeletConfiguration\n"
HEADERS = {"kind": "KubeletConfiguration", "staticPodURLHeader": {"X-Key": ["hunter2"]}}


def test_config_diff_has_context_lines():
    assert (
        render_diff(FileEdit("/c", KIND, f"{KIND}maxPods: 5\n"))
        == f"--- /c\n+++ /c\n@@ -1 +1,2 @@\n {KIND}+maxPods: 5\n"
    )


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("PROXY=hunter2\n", "PROXY=hunter2\nKUBELET_EXTRA_ARGS=--v=2\n"),
        ("A=--manifest-url-header=K:hunter2\n", "A=--v=2 --manifest-url-header=K:hunter2\n"),
        (f"{KIND}staticPodURL: https://a:hunter2@b/\n", f"{KIND}staticPodURL: https://a:hunter2@b/\nmaxPods: 5\n"),
        (KIND, f'{KIND}staticPodURLHeader:\n  X-Key: ["hunter2"]\n'),
        (f"{KIND}staticPodURLHeader:\r\n\r\n  X-Key:\r\n  - hunter2\r\n", KIND),
        (json.dumps(HEADERS), json.dumps(HEADERS | {"maxPods": 5})),
        (json.dumps(HEADERS, indent="\t"), "{}"),
    ],
)
def test_credentials_are_redacted(before, after):
    diff = render_diff(FileEdit("/c", before, after))
    assert "\n@@ " in diff
    assert "hunter2" not in diff
