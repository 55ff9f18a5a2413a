"""sealtrail's verdict on a ledger, in the second verifier's terms."""

from ledger.evidence.verify import verify
from seals.errors import Unusable
from tests.spec import verifier
from tests.support.histories import TRUST


def ours(path, trust=TRUST):
    """The verdict, the first bad seq, and the first finding's code. This is the check that `ledger verify` prints."""
    try:
        verdict = verify(path, trust)
    except Unusable:
        return "unusable", None, None
    if verdict.broken:
        return "broken", verdict.broken[0].seq, verdict.broken[0].code
    return ("unproven", None, verdict.findings[0].code) if verdict.findings else ("holds", None, None)


def agreed(path, trust=TRUST):
    found = ours(path, trust)
    assert found[:2] == verifier.verify(path, trust), found[0] != "unusable" and verify(path, trust).findings
    return found


HOLDS = "holds", None, None
