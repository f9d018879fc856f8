"""The order of a method, from the Taylor expansion of its update."""

import math

import sympy

from flows import catalogue
from flows.language.parameters import Params, is_symbolic, substitute
from flows.language.vocabulary import dot, hess, metric, norm

from ..blueprint import Blueprint, derived_blueprint
from ..recurrence import Recurrence
from ..schemes.exact_solution import ExactSolution
from .backward_error import start_curve
from .step_family import step_family

HIGHEST_ORDER = 6


def consistency_order(blueprint: Blueprint, params: Params, name: str) -> float:
    """The lowest power of the step at which a method's modified flow differs from its limit."""
    scheme = blueprint.scheme
    if isinstance(scheme, ExactSolution):
        return math.inf
    if scheme is not None and sympy.Tuple(*blueprint.recurrence.solved.values()).has(hess, metric, norm, dot):
        # Such a field has no expansion in gradients, and the scheme treats it as it would any other.
        plain = catalogue.gradient_flow() if len(blueprint.recurrence.state) == 1 else catalogue.hessian_damped(1, 1)
        on_plain = derived_blueprint(plain, scheme)
        return consistency_order(on_plain, plain.params | {on_plain.h: 1}, name)

    recurrence, step, unit, values, _ = step_family(blueprint, params, name)
    # Symbols that have no number stay as they are, so the order is the one that holds for all their values.
    fixed = {symbol: value for symbol, value in values.items() if symbol != step and not is_symbolic(value)}
    solved = {entry: substitute(formula, fixed) for entry, formula in recurrence.solved.items()}
    curve = start_curve(Recurrence(solved, recurrence.implicit, recurrence.state, {}), step, substitute(unit, fixed))
    for power in range(1, HIGHEST_ORDER):
        curve.extend(power)
        defects = [c for series in (curve.highest, curve.partner) for (p, _), c in series.items() if p == power]
        # A tableau typed in decimals meets its order conditions only to rounding.
        if any(not defect.is_number or abs(defect) > 1e-13 for defect in defects):
            return power
    return HIGHEST_ORDER
