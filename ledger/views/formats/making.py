"""What is known of how a file was made, which tells its content from the accidents of its making."""

from collections.abc import Callable, Collection, Mapping

from msgspec import Struct


class Making(Struct, kw_only=True):
    """Of the newer of two versions. The defaults are for two runs, of which nothing is known."""

    in_memory: Callable[[int], bool] = lambda address: True
    """Whether the processes that wrote it had this memory address."""
    period: tuple[float, float] | None = None
    """When they ran, in seconds since 1970."""
    unordered: Mapping[str, Collection[str]] = {}
    """The tables that several lanes put rows into, each with the columns that they named, in lower case."""
