from pathlib import Path

import pytest
from dask_cluster import dask_cluster
from faults import Elsewhere


def pytest_addoption(parser):
    parser.addoption("--external", type=Path, help="folder of data that cannot be bundled")


@pytest.fixture
def external(request):
    """The folder of unbundled data, or None."""
    return request.config.getoption("--external")


@pytest.fixture
def elsewhere():
    return Elsewhere()


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with dask_cluster(tmp_path_factory.mktemp("dask")) as client:
        yield client


@pytest.fixture
def one_core(monkeypatch):
    """For thousands of small fits, whose threads would only hinder the other test processes."""
    monkeypatch.setattr("os.process_cpu_count", lambda: 1)


def pytest_collection_modifyitems(items):
    """The longest tests go first, so that no process idles while another ends on one."""
    items.sort(key=lambda item: item.path.name not in ("test_samplers.py", "test_wide.py"))
