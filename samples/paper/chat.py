"""Asking a model many questions at once."""

from concurrent.futures import ThreadPoolExecutor

from openai import OpenAI

THREADS = 8


def ask_all(models: list[str], prompts: list[str]) -> list[str]:
    """Asks each model the prompt beside it, and returns the replies in the same order."""
    client = OpenAI()

    def ask(model: str, prompt: str) -> str:
        messages = [{"role": "user", "content": prompt}]
        reply = client.chat.completions.create(model=model, messages=messages, temperature=0, max_tokens=200)
        return reply.choices[0].message.content or ""

    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(ask, models, prompts))
