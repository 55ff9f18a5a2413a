"""The simulated adder of `paper_large`, with more slips."""

from typing import Any

from samples.simulated_provider.models import paper_large


def reply(request: dict[str, Any]) -> str:
    return paper_large.reply(request, slip_share=0.3)
