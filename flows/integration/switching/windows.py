"""Windows in the state, such as 5 < norm(x) < 5.05. A step that jumped one would see nothing of it."""

import itertools
from collections.abc import Iterator
from functools import lru_cache

import jax
import jax.numpy as jnp
import sympy

from ...language.first_order import FirstOrderForm
from ...numeric.evaluation import Evaluator
from .pieces import pieces_of

Windows = dict[sympy.Expr, tuple[sympy.Expr, ...]]  # a function of the state, and two or more edges in its values


@lru_cache(maxsize=512)
def windows_of(form: FirstOrderForm) -> Windows:
    edges: dict[sympy.Expr, set[sympy.Expr]] = {}
    for quantity in _quantities(sympy.Tuple(*pieces_of(form).field)):
        if quantity.has(*form.state):
            offset, rest = sympy.expand_mul(quantity, deep=False).as_independent(*form.state, as_Add=True)
            scale, measure = rest.as_independent(*form.state, as_Add=False)
            if measure.could_extract_minus_sign():
                scale, measure = -scale, -measure
            edges.setdefault(measure, set()).add(-offset / scale)
    return {
        measure: tuple(sympy.ordered(edges[measure])) for measure in sympy.ordered(edges) if len(edges[measure]) > 1
    }


def _quantities(field: sympy.Tuple) -> Iterator[sympy.Expr]:
    """Those at whose zeros a coefficient jumps or has a kink. |u| in one of them stands for both u and −u."""
    found = [test.lhs - test.rhs for test in field.atoms(sympy.Rel)]
    found += [call.args[0] for call in field.atoms(sympy.Heaviside, sympy.sign, sympy.Abs)]
    found += [a - b for call in field.atoms(sympy.Min, sympy.Max) for a, b in itertools.combinations(call.args, 2)]
    for quantity in found:
        sizes = quantity.atoms(sympy.Abs)
        for sign in (1, -1):
            yield quantity.xreplace({size: sign * size.args[0] for size in sizes})


def jumps_a_window(windows: Windows, before: Evaluator, after: Evaluator) -> jax.Array:
    """Whether two different edges lie between the ends of a step."""
    jumped = []
    for measure, edges in windows.items():
        old, new = (jnp.stack([evaluate(measure) - evaluate(edge) for edge in edges]) for evaluate in (before, after))
        crossed = jnp.sign(old) != jnp.sign(new)  # a step from the very edge has not seen the window either
        jumped.append(jnp.max(jnp.where(crossed, new, -jnp.inf)) > jnp.min(jnp.where(crossed, new, jnp.inf)))
    return jnp.any(jnp.stack(jumped))
