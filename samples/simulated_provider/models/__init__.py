"""The model `simulated/NAME` is the function `reply(request: dict) -> str` in this package's NAME.py."""
