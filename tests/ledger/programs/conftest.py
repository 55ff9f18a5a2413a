from tests.ledger.watch.conftest import either, kernel_allows, watched

__all__ = ["either", "kernel_allows", "watched"]
