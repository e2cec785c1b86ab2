"""Imports point down, the two halves are apart, and the checker shares no reasoning."""

import ast

import pytest
import typer

from swlink import entry
from swlink.cli.app import app
from tests.support.workspace import ROOT

READERS = {"names", "opcodes", "elf", "system"}
BOTH_HALVES = {"analysis", "program", *READERS}
THE_LINK = {"link", "rewrite", "passes", "verify"}
THE_ADVICE = {"report", "advice"}
MAY_IMPORT = {
    "entry": {"cli", "link", "system"},
    "selftest": READERS,
    "cli": {"selftest"} | THE_LINK | THE_ADVICE | BOTH_HALVES,
    "link": {"rewrite", *BOTH_HALVES},
    "rewrite": {"passes", "verify", *BOTH_HALVES},
    "passes": BOTH_HALVES,
    "verify": {"opcodes", "elf", "system"},
    "report": {"advice", *BOTH_HALVES},
    "advice": BOTH_HALVES,
    "analysis": {"program", *READERS},
    "program": READERS,
    **{name: {"system"} for name in READERS},
}


def imported_layers(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path}: a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        yield from (name.split(".")[1] for name in names if name.startswith("swlink."))


def test_imports_point_down():
    for path in (ROOT / "swlink").rglob("*.py"):
        layer = path.relative_to(ROOT / "swlink").parts[0].removesuffix(".py")
        if not layer.startswith("__"):
            assert set(imported_layers(path)) - {"__version__", layer} <= MAY_IMPORT[layer], path


@pytest.fixture
def commands():
    return typer.main.get_command(app).commands


def test_the_entry_knows_the_options_that_typer_defines(commands):
    assert set(entry.COMMANDS) == set(commands)
    for names, is_flag in ((entry.SWITCHES, True), (entry.VALUE_OPTIONS, False)):
        options = [it for it in commands["link"].params if it.is_flag == is_flag]
        assert set(names) == {name for option in options for name in option.opts}


def test_each_commands_help_is_short_and_has_an_example(space, commands):
    for name in commands:
        text = space.swlink(name, "-h").stdout
        assert name in text.partition("Example:")[2] or name == "link"
        assert len(text.splitlines()) < 45
