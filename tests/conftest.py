import pytest

from tests.support.workspace import Workspace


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
