"""The role's variables are listed in four places, which must agree."""

import yaml

from plugins.plugin_utils._model.inputs.options import VARIABLES
from plugins.plugin_utils._model.inputs.request import REQUEST_VARIABLES
from plugins.plugin_utils._model.primitives.problem import PREFIX
from tests.packaging.variables import PAGE_PATH, ROLE_DIRECTORY, load_entry_points, render_page

OPTIONS = load_entry_points()["main"]["options"]


def test_the_specs_name_every_variable_that_the_role_reads():
    assert set(OPTIONS) == {PREFIX + name for name in VARIABLES}


def test_the_specs_give_the_real_defaults():
    # A play's `hosts` is read before any role's defaults.
    documented = {name: option.get("default") for name, option in OPTIONS.items() if name != f"{PREFIX}hosts"}
    assert yaml.safe_load((ROLE_DIRECTORY / "defaults/main.yml").read_text()) == documented


def test_the_specs_leave_validation_to_the_role():
    for name, option in OPTIONS.items():
        assert option["type"] == "raw", name
        assert not option.keys() & {"choices", "required"}, name


def test_provision_takes_all_that_can_be_reserved():
    options = load_entry_points()["provision"]["options"]
    assert {PREFIX + name for name in REQUEST_VARIABLES} <= options.keys()
    assert options == {name: OPTIONS[name] for name in options}


def test_the_page_is_current():
    assert PAGE_PATH.read_text() == render_page(), "Run `make docs`."
    assert [name for name in VARIABLES if f"| `{name}` |" not in PAGE_PATH.read_text()] == []
