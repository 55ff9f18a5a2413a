"""What a replay showed."""

from typing import Any

from msgspec import Struct

from seals.findings import Finding


class Receipt(Struct, kw_only=True):
    """`guard` has the `mechanisms` that held, and what was `denied` and `redirected`."""

    revision: str | None = None
    status: str | None = None
    verified_at: str
    provider_disabled: bool = True
    guard: dict[str, list[str]] = {}
    reconstructed_llm_requests: int = 0
    reconstructed_other_requests: int = 0
    accepted_replays_inert: int = 0
    rejections_recomputed: int = 0
    recalls_recomputed: int = 0
    scientific_facts_recomputed: int = 0
    facts_exact: int = 0
    facts_within_tolerance: int = 0
    scores_recomputed: int = 0
    outputs_compared: int = 0
    scheduled_rows: int = 0
    restarts: int = 0
    source_and_evidence_seals: bool = False
    accounting: bool = False
    checks: dict[str, Any] = {}
    audit: dict[str, str] | None = None
    allow_changed_sources: bool = False
    sealed_sources: bool = False
    volatile: list[str] = []
    notes: list[str] = []
    findings: list[Finding] = []
