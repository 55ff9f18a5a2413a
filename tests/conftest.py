import signal

import pytest

from tests.support.project import Project
from tests.support.provider import Provider

# A shell starts a background job with SIGINT ignored, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture
def project(tmp_path, provider):
    return Project(tmp_path / "my étude", provider.url, tmp_path / "keys")
