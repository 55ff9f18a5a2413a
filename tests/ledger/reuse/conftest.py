import pytest


@pytest.fixture
def provider(provider):
    """No two replies are alike, so a result shows which one it got."""
    provider.handler = lambda request, reply: reply.chat(f"draw {request.number}")
    return provider
