"""Attestation: deciding from a provider's record whether a held reply is given to the study or quarantined."""

from ledger.state.entities import Call
from ledger.state.protocol import Attest


def verdict(call: Call, route: Attest) -> tuple[str, str | None] | None:
    """("observation", None) or ("quarantined", why). None while a later lookup may still find the record."""
    record = call.lookups[-1] if call.lookups else None
    if record is None:
        return None
    if not record.found:
        last = route.via == "response" or record.slot >= len(route.poll) - 1
        return ("quarantined", "no record was found in the registered polling schedule") if last else None
    if record.model is None or record.model != route.models.get(call.model or ""):
        return "quarantined", "the model that served it is not the one accepted"
    if route.via == "openrouter":
        if record.id is None or record.id != call.generation:
            return "quarantined", "the record is of another generation"
        if record.cost_usd is None or record.provider is None:
            return "quarantined", "the record lacks its cost or its provider"
    return "observation", None
