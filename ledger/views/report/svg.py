"""matplotlib figures as inline SVG that follows the page's theme and needs no inline style."""

import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from seals.console import inert

_VARIABLES = ("ink", "muted", "line", "card", "accent", "good", "bad", "amber", "violet", "teal", "grey")
COLOUR = {name: f"#0102{index:02x}" for index, name in enumerate(_VARIABLES)}
"""Stand-ins, which become the style sheet's variables of the same names."""

_SETTINGS = {
    "svg.fonttype": "none",
    "text.parse_math": False,
    "font.size": 9,
    "text.color": COLOUR["ink"],
    "axes.edgecolor": COLOUR["line"],
    "axes.labelcolor": COLOUR["muted"],
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.spines.left": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "grid.color": COLOUR["line"],
    "grid.linewidth": 0.6,
    "xtick.color": COLOUR["muted"],
    "ytick.color": COLOUR["ink"],
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "legend.frameon": False,
}


def short(text: str, most: int = 26) -> str:
    """A user's text on one line of a plot."""
    text = " ".join(inert(text).split())
    return text if len(text) <= most else text[: most - 1] + "…"


class Canvas:
    """Draws a page's figures, and gathers their styles as classes for the page's one style sheet."""

    def __init__(self) -> None:
        self._classes: dict[str, str] = {}
        self._figures = 0

    @contextmanager
    def axes(self, width_inches: float, height_inches: float) -> Iterator[Axes]:
        """Call `markup` inside the block. The user's matplotlibrc doesn't apply there."""
        self._figures += 1
        with matplotlib.rc_context(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")  # the browser draws text
            matplotlib.rcdefaults()
            settings: Any = {**_SETTINGS, "svg.hashsalt": str(self._figures)}
            matplotlib.rcParams.update(settings)
            figure = Figure((width_inches, height_inches), layout="constrained")
            FigureCanvasSVG(figure)
            axes = figure.add_subplot()
            axes.grid(axis="x")
            yield axes

    def markup(self, axes: Axes, description: str) -> Markup:
        drawn = io.BytesIO()
        axes.figure.savefig(drawn, format="svg", transparent=True)  # type: ignore[union-attr]
        root = ElementTree.fromstring(drawn.getvalue())
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            element.attrib = {name.rpartition("}")[2]: value for name, value in element.attrib.items()}
            element[:] = [child for child in element if not child.tag.endswith(("}metadata", "}style"))]
            if element.tag == "g":
                element.attrib.pop("id", None)  # every figure has the same ones
            if style := element.attrib.pop("style", None):
                element.set("class", self._classes.setdefault(style, f"s{len(self._classes)}"))
        root.attrib = {"viewBox": root.attrib["viewBox"], "role": "img", "aria-label": inert(description)}
        return Markup(ElementTree.tostring(root, encoding="unicode"))

    def style_sheet(self) -> str:
        rules = "\n".join(f".{name} {{ {style} }}" for style, name in self._classes.items())
        rules = re.sub(r"'DejaVu Sans'[^;}]*", "var(--sans)", rules)
        for name, colour in COLOUR.items():
            rules = rules.replace(colour, f"var(--{name})")
        return rules
