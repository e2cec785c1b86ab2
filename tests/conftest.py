from collections import Counter

import pytest

from tests.support.workspace import Workspace


def pytest_addoption(parser):
    parser.addoption("--every", type=int, default=1, help="take each n-th case of every test")


def pytest_make_parametrize_id(val, argname):
    """A number says what it is, and a list of options is spelled out."""
    if isinstance(val, int):
        return f"{argname}={val:#x}" if val > 0xFFFF else f"{argname}={val}"
    if isinstance(val, list | tuple | set) and all(isinstance(it, str) for it in val):
        return " ".join(sorted(val) if isinstance(val, set) else val) or f"no {argname}"
    return None


def pytest_collection_modifyitems(config, items):
    seen, kept = Counter(), []
    for item in items:
        test = item.path, item.originalname
        if seen[test] % config.getoption("every") == 0:
            kept.append(item)
        seen[test] += 1
    items[:] = kept


def pytest_terminal_summary(terminalreporter):
    passed = terminalreporter.stats.get("passed", [])
    moved = [value for it in passed for name, value in it.user_properties if name == "moved"]
    if moved:
        terminalreporter.line(
            f"--tables moved data in {sum(moved)} of {len(moved)} csmith programs"
        )


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path)


@pytest.fixture(scope="session")
def standard_objects(tmp_path_factory):
    built = Workspace(tmp_path_factory.mktemp("standard"))
    return {name: built.read(name) for name in (built.host(), built.slave())}


@pytest.fixture
def objects(space, standard_objects):
    """host.o and slave.o of the standard program, in the workspace."""
    return [space.write(name, content) for name, content in standard_objects.items()]
