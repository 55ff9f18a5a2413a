"""Small changes to a project's sources and inputs, made without regard to what they mean."""

import io
import random
import re
import tokenize

_SWAPS = {"==": "!=", "<": ">=", ">": "<=", "+": "-", "+=": "-=", "/": "*", "and": "or", "True": "False"}
_SWAPS |= {"False": "True", "min": "max", "max": "min", "sorted": "list", "sum": "max"}


def _changed_token(token):
    if token.type == tokenize.NUMBER and token.string.isdecimal():
        return str(int(token.string) + 1)
    if token.type == tokenize.STRING and " " in token.string and not token.string.endswith('"""'):
        return token.string.replace(" ", " x ", 1)
    return _SWAPS.get(token.string)


def _in_source(text):
    lines = text.splitlines(keepends=True)
    for token in tokenize.generate_tokens(io.StringIO(text).readline):
        if token.start[0] == token.end[0] and (new := _changed_token(token)):
            row, line = token.start[0] - 1, lines[token.start[0] - 1]
            line = line[: token.start[1]] + new + line[token.end[1] :]
            yield row + 1, "".join([*lines[:row], line, *lines[row + 1 :]])


def _in_data(text):
    for word in re.finditer(r"(?<= )[a-z]{4,}|^[a-z]{4,}$", text, re.MULTILINE):
        yield text.count("\n", 0, word.start()) + 1, f"{text[: word.end()]}x{text[word.end() :]}"


def mutants(folder):
    """Each as a file's name, a line, and the file's new text. The order is fixed, and takes the files in turn."""
    by_file = []
    for path in sorted(folder.rglob("*")):
        if path.is_file() and path.suffix not in (".md", ".toml", ".pyc", "") and not path.name.startswith("."):
            found = list((_in_source if path.suffix == ".py" else _in_data)(path.read_text(encoding="utf-8")))
            random.Random(path.name).shuffle(found)
            by_file.append([(path.relative_to(folder).as_posix(), *each) for each in found])
    return [each[turn] for turn in range(max(map(len, by_file))) for each in by_file if turn < len(each)]
