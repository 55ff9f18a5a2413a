"""Each study prints a plain reply, a streamed reply, and the reply that follows a tool call."""

ASK = [{"role": "user", "content": "Hi"}]
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
TOOLS = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA}}]


def weather(city: str) -> str:
    """Tells the weather in a city."""
    return f"sleet in {city}"
