"""Writing Matplotlib figures, which need the `plot` extra."""

from pathlib import Path
from typing import TYPE_CHECKING

from herl.core.optional import require_extra
from herl.core.serialization import replacing
from herl.errors import require

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def require_drawable(file: Path) -> None:
    require_extra("plot", "Drawing", "matplotlib")
    from matplotlib.backend_bases import FigureCanvasBase

    require(
        file.suffix[1:].lower() in FigureCanvasBase.get_supported_filetypes(),
        f"Cannot draw into {file}. End its name in .png, .svg or .pdf.",
    )


def literal(text: str) -> str:
    """Matplotlib would read a formula between two dollar signs."""
    return text.replace("$", r"\$")


def save_figure(figure: "Figure", file: Path) -> None:
    with replacing(file) as partial:
        figure.savefig(partial, dpi=130, bbox_inches="tight")
