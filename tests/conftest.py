import contextlib
import importlib.util

import pytest

pytest.register_assert_rewrite("tests.support")

from tests.support.board import Board  # noqa: E402
from tests.support.daemon import Daemon  # noqa: E402


def pytest_collection_modifyitems(items):
    if not importlib.util.find_spec("pycuda"):
        for item in items:
            if item.get_closest_marker("gpu"):
                item.add_marker(pytest.mark.skip(reason="needs pycuda and a GPU"))


@pytest.fixture(scope="module")
def backend():
    """Replaced by `tests.support.backends.on`."""
    return "cpu"


@pytest.fixture
def unstarted(tmp_path, backend):
    with contextlib.closing(Daemon(tmp_path, backend)) as daemon:
        yield daemon


@pytest.fixture
def daemon(unstarted):
    return unstarted.start()


@pytest.fixture(scope="module")
def shared(tmp_path_factory, backend):
    """One daemon for a whole file. Each test drops models under names of its own."""
    with contextlib.closing(Daemon(tmp_path_factory.mktemp("shared"), backend)) as daemon:
        yield daemon.start()


@pytest.fixture
def board(tmp_path, backend):
    return Board(tmp_path / "board", backend)
