"""The drawing that plots share. matplotlib loads on first use."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: "Axes | None") -> "Axes":
    """The axes given, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def literal(label: str) -> str:
    """A user's text as matplotlib must be given it to show it unchanged."""
    return label.replace("$", r"\$")
