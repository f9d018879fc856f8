"""The scheme without error, for flows that SymPy can solve."""

from dataclasses import dataclass

import sympy

from flows.language.algebra import Kind, kind, linear_terms, tidy
from flows.language.first_order import FirstOrderForm
from flows.language.printing import text
from flows.language.vocabulary import Vector, t

from ..sequences import k
from .base import Discretized, Scheme, state_sequences
from .worked_steps import WorkedSteps, equal


@dataclass(frozen=True, repr=False)
class ExactSolution(Scheme):
    """Advances a linear flow with constant coefficients by its matrix exponential."""

    name: str = "exact"

    def discretize(self, equation: sympy.Expr, form: FirstOrderForm, step: sympy.Symbol) -> Discretized:
        rates = [linear_terms(rate) for rate in form.field]
        for atom, coefficient in (term for rate in rates for term in rate.items()):
            constant = kind(coefficient) is Kind.SCALAR and not coefficient.has(t, Vector)
            if not (constant and isinstance(atom, Vector)):
                raise ValueError(
                    f"the exact scheme needs a linear flow with constant coefficients, but {text(coefficient * atom)} "
                    "is not such a term; use another scheme, or simulate"
                )
        sequences, start = state_sequences(form)
        constants = sorted({atom for rate in rates for atom in rate} - set(form.state), key=str)
        variables = [*form.state, *constants]
        rows = [[rate.get(variable, 0) for variable in variables] for rate in rates + [{}] * len(constants)]
        after = (sympy.Matrix(rows) * step).exp() * sympy.Matrix([*(y[k] for y in sequences), *constants])
        formulas = {y[k + 1]: tidy(sympy.expand_mul(after[j]), _real_form) for j, y in enumerate(sequences)}
        if any(formula.has(sympy.I) for formula in formulas.values()):
            raise ValueError(f"SymPy finds no real closed form for {text(equation)} = 0; use another scheme")
        derivation = WorkedSteps().then("Solved exactly over one step", *(equal(*pair) for pair in formulas.items()))
        return Discretized([(entry, entry - formula) for entry, formula in formulas.items()], start, derivation)


def _real_form(coefficient: sympy.Expr) -> sympy.Expr:
    return sympy.simplify(sympy.expand_complex(coefficient) if coefficient.has(sympy.I) else coefficient)
