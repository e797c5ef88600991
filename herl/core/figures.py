"""Figures of curves with their intervals. Drawing needs Matplotlib, from the `plot` extra."""

import math
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from herl.core.imports import require_extra
from herl.core.serialization import replacing
from herl.core.types import Array
from herl.errors import require


class Panel(NamedTuple):
    title: str
    x_label: str
    y_label: str
    curves: Mapping[tuple[str, str], Array]
    """By a name and the legend's text, [4, n]: x, the mean, and the lower and upper end of its interval."""
    x_ticks: Sequence[float] = ()
    """Without them, x is a count that begins at 0."""


def require_drawable(file: Path) -> None:
    require_extra("plot", "Drawing", "matplotlib")
    from matplotlib.backend_bases import FigureCanvasBase

    is_known = file.suffix[1:].lower() in FigureCanvasBase.get_supported_filetypes()
    require(is_known, f"Cannot draw into {file}. End its name in .png, .svg or .pdf.")


def draw_panels(panels: Sequence[Panel], file: Path) -> None:
    """Draw up to three panels in a row. Curves of the same name have the same colour in all panels."""
    require_drawable(file)
    from matplotlib import rc_context
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter

    names = list(dict.fromkeys(name for panel in panels for name, _ in panel.curves))
    rows, columns = math.ceil(len(panels) / 3), min(len(panels), 3)
    legend_height = 0.17 * sum(1 + len(name) // 50 for name in names)
    # Matplotlib would otherwise read a formula between two dollar signs in a label.
    with rc_context({"text.parse_math": False}), replacing(file) as partial:
        figure = Figure(figsize=(1 + 5 * columns, rows * (3.6 + legend_height)), layout="constrained")
        for position, panel in enumerate(panels, 1):
            axes, lines = figure.add_subplot(rows, columns, position), []
            for (name, _), (x, mean, low, high) in panel.curves.items():
                index = names.index(name)
                colour, dashes = f"C{index % 10}", ("-", "--", ":")[index // 10 % 3]
                marker = "o" if panel.x_ticks or len(x) == 1 else ""
                lines += axes.plot(x, mean, color=colour, linestyle=dashes, marker=marker)
                axes.fill_between(x, low, high, color=colour, alpha=0.2, linewidth=0)
            axes.set(title=panel.title, xlabel=panel.x_label, ylabel=panel.y_label)
            if panel.x_ticks:
                axes.set_xticks(panel.x_ticks)
            else:
                axes.set_xlim(left=0)
                axes.xaxis.set_major_formatter(EngFormatter(sep=""))
            if "success" in panel.y_label:
                axes.set_ylim(-0.02, 1.02)
            axes.spines[["top", "right"]].set_visible(False)
            axes.grid(alpha=0.3)
            texts, below = [textwrap.fill(text, 64) for _, text in panel.curves], (0.5, -0.18)
            axes.legend(lines, texts, loc="upper center", bbox_to_anchor=below, frameon=False, fontsize=8)
        figure.savefig(partial, dpi=130, bbox_inches="tight")
