"""The code that runs on nodes requires only Python 3.8 and its standard library."""

import ast
import sys
from pathlib import Path

import pytest

from plugins.module_utils._node import protocol

PACKAGE_DIRECTORY = Path(protocol.__file__).parent
SOURCE_PATHS = [*sorted(PACKAGE_DIRECTORY.parent.glob("*/*.py")), PACKAGE_DIRECTORY.parents[1] / "modules/_node.py"]


@pytest.mark.parametrize("path", SOURCE_PATHS, ids=lambda path: path.name)
def test_source_parses_as_python_3_8_and_imports_only_the_standard_library(path):
    imported_modules = []
    for statement in ast.walk(ast.parse(path.read_text(), feature_version=(3, 8))):
        if isinstance(statement, ast.Import):
            imported_modules += [alias.name for alias in statement.names]
        elif isinstance(statement, ast.ImportFrom):
            assert statement.level <= 1, "Only this package is sent to a node."
            imported_modules += [] if statement.level else [statement.module]
    assert {name.partition(".")[0] for name in imported_modules} <= sys.stdlib_module_names
