"""What stays on a terminal of the text that was printed to it."""

import re

from ledger.views.formats.addresses import COLOUR

_CONTROL = re.compile(r"(\r*\n|\r|\x08|\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\))")
_PROGRESS = re.compile(
    r"\d%\|[ █▏▎▍▌▋▊▉#\d]*\| *[\d.]+\w*/|\d\w* \[\d\d:\d\d[^\]]*/[^\]]*\]"  # tqdm, with a total and without
    r"|(?:━{3}|\[=+[=>.]*\]).*(?:\d:\d\d|/s\b|s/it|s/step)"  # a bar, and then a time or a rate
)
_REDRAW = (
    r"(\n{0,20})\r((?:[^\r\n]{0,200}?\d%\|[^\r\n|]*\| *[\d.]+\w*/[\d.]+\w*|(?:[^\r\n]{0,200}?: )?[\d.]+\w*) "
    r"\[\d+:\d\d(?=[^\r\n]*?/)(?:[^][\r\n]|\[[^][\r\n]*\])*\])( *)((?:\x1b\[A)*)(\r +\r)?"
)
"""How tqdm draws a bar: down to its line, the bar, spaces over a longer one, and up again. It may then wipe it."""


def without_redraws(text: str) -> str:
    """Takes out tqdm's bars, and keeps what was printed between them, even on the same line."""
    last_length = 0

    def rest(found: re.Match[str]) -> str:
        nonlocal last_length
        down, bar, spaces, up, wiped = found.groups()
        padding, last_length = max(0, last_length - len(bar)), len(bar)
        followed = not (up or wiped) and text[found.end() : found.end() + 1] not in "\r\n"
        return down[up.count("A") :] + (spaces[padding:] if followed else "")

    return re.sub(_REDRAW, rest, text) if "\r" in text else text


def without_colours(text: str) -> str:
    return re.sub(COLOUR, "", text)


def as_shown(text: str) -> str:
    """Without what was overwritten, and without progress bars. A colour stays with the text that follows it."""
    if not _CONTROL.search(text.replace("\n", "")) and not any(mark in text for mark in "━%["):
        return text
    lines, overwrite, colours = [""], False, ""
    for number, piece in enumerate(_CONTROL.split(without_redraws(text))):
        if not piece:
            continue
        if number % 2 == 0:
            lines[-1], overwrite = ("" if overwrite else lines[-1]) + colours + piece, False
        elif re.fullmatch(COLOUR, piece):
            colours += piece
            continue
        elif piece.endswith("\n"):
            lines[-1], overwrite = lines[-1] + colours + "\n", False
            lines.append("")
        elif piece == "\x08":
            lines[-1] = _without_last_character(lines[-1])
        elif piece == "\x1b[2K":
            lines[-1] = ""
        elif up := re.fullmatch(r"\x1b\[(\d{0,4})[AF]", piece):
            del lines[max(1, len(lines) - int(up[1] or 1)) :]
            lines[-1], overwrite = lines[-1].removesuffix("\n"), True
        elif piece == "\r":
            overwrite = True
        else:
            continue
        colours = ""
    return "".join(line for line in lines if not _PROGRESS.search(without_colours(line)[:500]))


def _without_last_character(line: str) -> str:
    line = line[:-1]
    while line.endswith("m") and (start := line.rfind("\x1b")) >= 0 and re.fullmatch(COLOUR, line[start:]):
        line = line[:start]
    return line
