"""Quasi-Newton solvers, and the parts that they are assembled from."""

from .adaptive import AdaptiveCEQN, adaptive_ceqn
from .arc_search import ArcSearch, arc_bfgs, robust_bfgs
from .direction import RobustDirection
from .paths import Arc, Line
from .wolfe import ArcWolfe

__all__ = [
    "AdaptiveCEQN",
    "Arc",
    "ArcSearch",
    "ArcWolfe",
    "Line",
    "RobustDirection",
    "adaptive_ceqn",
    "arc_bfgs",
    "robust_bfgs",
]
