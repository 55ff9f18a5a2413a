"""Sample studies, the simulated provider that they run against, and the demo."""
