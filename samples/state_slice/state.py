"""The state of a chat: every claim made in it, with its standing. A slice is that state as compact text."""

from dataclasses import dataclass, replace

ACTIVE, SUPERSEDED, DISPUTED = STATUSES = ("active", "superseded", "disputed")


@dataclass(frozen=True)
class Claim:
    topic: str
    value: str
    status: str
    turn: int


@dataclass(frozen=True)
class State:
    claims: tuple[Claim, ...] = ()
    as_of: int = 0  # the last turn that it covers

    def values(self, topic: str, status: str) -> set[str]:
        return {claim.value.casefold() for claim in self.claims if (claim.topic, claim.status) == (topic, status)}

    def after(self, claim: Claim) -> "State":
        """A decision supersedes all that came before on its topic. An objection puts it in dispute."""
        demoted = SUPERSEDED if claim.status == ACTIVE else DISPUTED
        earlier = (
            replace(old, status=demoted) if old.topic == claim.topic and old.status != SUPERSEDED else old
            for old in self.claims
        )
        return State((*earlier, claim), claim.turn)

    def contradictory(self) -> "State":
        """The same claims, all marked as holding at once."""
        return replace(self, claims=tuple(replace(claim, status=ACTIVE) for claim in self.claims))

    def slice(self, metadata: bool = True) -> str:
        """Sorted by name, so that without metadata the order doesn't tell which claim is the newest."""
        return "\n".join(
            f"{c.topic}: {c.value}" + (f" | status: {c.status} | stated in turn {c.turn}" if metadata else "")
            for c in sorted(self.claims, key=lambda c: (c.topic, c.value))
        )


def tokens(text: str) -> int:
    """The measure that budgets are matched in. Reported costs are the provider's own counts."""
    return (len(text) + 3) // 4
