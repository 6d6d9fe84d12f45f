from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--external", type=Path, help="folder of data that cannot be bundled")


@pytest.fixture
def external(request):
    """The folder of unbundled data, or None."""
    return request.config.getoption("--external")
