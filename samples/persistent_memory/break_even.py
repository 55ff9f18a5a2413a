"""How dear must a calibration be before memory pays for the time that it adds?"""

from dataclasses import dataclass

import numpy as np
from matplotlib.colors import CenteredNorm
from matplotlib.figure import Figure


@dataclass(frozen=True)
class Trade:
    """Persistent against episodic memory: the seconds added, and the calibrations saved."""

    provider_s: float
    other_s: float
    saved: float

    def added_s(self, speed: float = 1.0) -> float:
        """With a provider `speed` times as fast as the measured one."""
        return self.provider_s / speed + self.other_s

    def break_even_s(self, speed: float = 1.0) -> float:
        """Negative when memory was the quicker one, so that it pays even if calibrations are free."""
        return self.added_s(speed) / self.saved


def plot(trades: dict[str, Trade], title: str, path: str) -> None:
    """The seconds that memory saves, over provider speed and calibration cost. The line marks zero."""
    figure = Figure(figsize=(6 * len(trades), 4.5), layout="constrained")
    figure.suptitle(title, parse_math=False)
    speeds = np.geomspace(0.1, 100, 60)
    for axes, (name, trade) in zip(figure.subplots(1, len(trades), squeeze=False)[0], trades.items(), strict=True):
        line = np.array([trade.break_even_s(speed) for speed in speeds])
        reach = 1.5 * max(np.abs(line).max(), 1e-6)
        costs = np.linspace(-reach if line.min() < 0 else 0, reach, 60)
        net_s = trade.saved * (costs[:, None] - line)
        surface = axes.pcolormesh(speeds, costs, net_s, cmap="RdBu", norm=CenteredNorm(), shading="gouraud")
        axes.plot(speeds, line, color="black", label="break-even")
        axes.plot(1, trade.break_even_s(), "o", color="black", label="measured")
        axes.set(title=name, xscale="log", xlabel="provider speed (1 = as measured)", ylabel="seconds a calibration")
        axes.legend()
        figure.colorbar(surface, label="seconds that memory saves")
    figure.savefig(path, dpi=120)
