"""Matrices B that stand in for the Hessian. Pass one as `metric=`, by name or as an object."""

from .base import Metric
from .bfgs import BFGS
from .given import Fixed, Frozen, Function
from .hessian import Hessian
from .limited import LBFGS, LSR1
from .naming import as_metric
from .sampled import Sampled

__all__ = ["BFGS", "LBFGS", "LSR1", "Fixed", "Frozen", "Function", "Hessian", "Metric", "Sampled", "as_metric"]
