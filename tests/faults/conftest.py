import functools
from itertools import count

import pytest

from tests.faults.history import History, Launcher
from tests.support.provider import Provider


@pytest.fixture(scope="session")
def launcher():
    running = Launcher()
    yield running
    running.close()


@pytest.fixture(scope="session")
def unbroken(tmp_path_factory, launcher):
    """The outputs of a study that nothing disturbed."""

    @functools.cache
    def outputs(study, calls):
        with Provider() as provider:
            history = History(tmp_path_factory.mktemp("unbroken") / "study", provider, launcher, study, calls)
            return history.finish()

    return outputs


@pytest.fixture
def begin(tmp_path, provider, launcher):
    """Starts a history in a new folder."""
    numbers = count()
    return lambda study, calls: History(tmp_path / f"study {next(numbers)}", provider, launcher, study, calls)
