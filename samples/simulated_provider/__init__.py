"""A loopback stand-in for an OpenAI-compatible provider. No reply comes from a real model."""

from samples.simulated_provider.server import Faults, SimulatedProvider

__all__ = ["Faults", "SimulatedProvider"]
