"""Computing and showing the equations of `rules`."""

from collections.abc import Mapping

import sympy

from flows._xla import reductions
from flows.language.printing import latex
from flows.language.vocabulary import dot
from flows.numeric.arrays import Array, Scalar
from flows.numeric.evaluation import Evaluator
from flows.numeric.objective import Objective
from flows.numeric.operators import Operator

Known = Mapping[sympy.Basic, Array | Scalar | Operator]


def work_out(objective: Objective, known: Known, *definitions: sympy.Eq) -> Evaluator:
    """An evaluator that has the known values, and those of the symbols that the definitions give, in their order."""
    evaluate = Evaluator(objective, known)
    for definition in definitions:
        for product in sympy.ordered(definition.rhs.atoms(dot) - evaluate.known.keys()):
            evaluate.known[product] = reductions.dot(*map(evaluate, product.args))  # quicker on short vectors
        evaluate.known[definition.lhs] = evaluate(definition.rhs)
    return evaluate


def line(*rules: sympy.Basic) -> str:
    """Rules side by side, in LaTeX."""
    return r", \quad ".join(map(latex, rules)).replace("d_{dot}", r"\dot d")
