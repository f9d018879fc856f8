"""The drawing that plots share. matplotlib loads on first use."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes(ax: "Axes | None") -> "Axes":
    """The axes given, or those of a new figure."""
    if ax is not None:
        return ax
    import matplotlib.pyplot as plt

    return plt.subplots(layout="constrained")[1]


def literal(label: object) -> str:
    """A user's text as matplotlib must be given it to show it unchanged. None is no text."""
    return "" if label is None else str(label).replace("$", r"\$")


def line_style(defaults: Mapping[str, object], style: Mapping[str, object]) -> dict[str, Any]:
    """The user's style over the defaults, whichever of matplotlib's names each uses, such as lw or linewidth."""
    from matplotlib.cbook import normalize_kwargs
    from matplotlib.lines import Line2D

    merged = normalize_kwargs(dict(defaults), Line2D) | normalize_kwargs(dict(style), Line2D)
    if merged.get("label") is not None:
        merged["label"] = literal(merged["label"])
    return merged
