"""The order of a method, from the Taylor expansion of its update."""

import math

import sympy

from flows import catalogue
from flows.language.parameters import substitute
from flows.language.vocabulary import dot, hess, metric, norm

from ..deriving import derive
from ..method import Method
from ..recurrence import Recurrence
from ..schemes.exact_solution import ExactSolution
from .backward_error import start_curve
from .step_family import family_of

HIGHEST_ORDER = 6


def consistency_order(method: Method) -> float:
    scheme = method.blueprint.scheme
    if isinstance(scheme, ExactSolution):
        return math.inf
    if scheme is not None and sympy.Tuple(*method.recurrence.solved.values()).has(hess, metric, norm, dot):
        # Such a field has no expansion in gradients, and the scheme treats it as it would any other.
        plain = catalogue.gradient_flow() if len(method.recurrence.state) == 1 else catalogue.hessian_damped(1, 1)
        return consistency_order(derive(plain, scheme, 1))
    recurrence, step, unit, params = family_of(method)
    fixed = {symbol: value for symbol, value in params.items() if symbol != step}
    solved = {entry: substitute(formula, fixed) for entry, formula in recurrence.solved.items()}
    curve = start_curve(Recurrence(solved, recurrence.implicit, recurrence.state, {}), step, substitute(unit, fixed))
    for power in range(1, HIGHEST_ORDER):
        curve.extend(power)
        defects = [c for series in (curve.highest, curve.partner) for (p, _), c in series.items() if p == power]
        # A tableau typed in decimals meets its order conditions only to rounding.
        if any(not defect.is_number or abs(defect) > 1e-13 for defect in defects):
            return power
    return HIGHEST_ORDER
