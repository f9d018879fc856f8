"""Test objectives. Each is callable and carries a start, and its minimiser and class constants where known."""

from .analytic import log_sum_exp, no_global_kappa, quadratic, rosenbrock, sine_bowl
from .logistic import logistic_regression
from .problem import Problem

__all__ = [
    "Problem",
    "log_sum_exp",
    "logistic_regression",
    "no_global_kappa",
    "quadratic",
    "rosenbrock",
    "sine_bowl",
]
