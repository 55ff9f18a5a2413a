"""Reaching a Dask cluster, and refusing one that can't run the study, before anything is registered."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from ledger.files.project import Project
from ledger.runner.session import Host, Recording, Session
from seals.errors import Unusable

if TYPE_CHECKING:
    from ledger.runner.cluster.remote import Remote

CONNECT_S = 5


class Cluster:
    def __init__(self, client: Any) -> None:
        self._client = client
        self._echoed: set[int] = set()
        """The cells whose prints were shown, which a restart runs again."""

    @contextmanager
    def attempt(
        self, project: Project, recording: Recording, host: Host, echo: Callable[[str], None]
    ) -> Iterator[Callable[[Session], "Remote"]]:
        """For one process of the study. Leaving it has the workers clean up."""
        from ledger.runner.cluster.dask_client import DaskClient
        from ledger.runner.cluster.remote import Remote

        dask = DaskClient(self._client, project, recording, host.wake)
        try:
            yield lambda session: Remote(session, dask, project, recording, echo, self._echoed)
        finally:
            dask.close()


@contextmanager
def connect(address: str) -> Iterator[Cluster]:
    try:
        from distributed import Client

        from ledger.runner.cluster import worker as workers
    except ImportError:
        raise Unusable("--scheduler needs Dask. Install sealtrail with its `cluster` extra.") from None
    logging.disable()  # Dask logs a traceback for each thing that goes wrong, which we put into one message
    try:
        with warnings.catch_warnings(action="ignore"):  # each worker's own versions are recorded
            client: Any = Client(address, timeout=CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except Exception as error:
        raise Unusable(
            f"No Dask scheduler answers at {address} ({error}). Check the address and Dask's TLS settings."
            " Nothing was sent."
        ) from None
    try:
        builds, own = client.run(_asking_for_the_build(), on_error="return"), workers.build()
        if not builds:
            raise Unusable(f"The cluster has no workers. Start some with `dask worker {address}`. Nothing was sent.")
        for worker, build in builds.items():
            if build != own:
                has = build if isinstance(build, str) else f"no usable sealtrail ({build})"
                raise Unusable(f"The worker {worker} has {has}. Install {own} there. Nothing was sent.")
        yield Cluster(client)
    finally:
        with suppress(Exception):
            client.close(timeout=2)


def _asking_for_the_build() -> Callable[[], str]:
    """A local function travels by value, so it runs even where sealtrail is missing."""

    def ask() -> str:
        from ledger.runner.cluster.worker import build

        return build()

    return ask
