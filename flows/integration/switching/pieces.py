"""A flow's field as smooth pieces in time.

Every jump or kink comes from the sign or the floor of some quantity. With a symbol, the switch's mode, in place of that
sign or floor, the field is smooth for as long as no mode changes. The centre of a smooth pulse or ramp is a switch too,
whose mode nothing reads: a step that ends there sees the pulse.
"""

from functools import lru_cache
from typing import NamedTuple

import sympy
from sympy.core.function import Application
from sympy.core.relational import Relational

from ...language import vocabulary as words
from ...language.algebra import reduce_coefficient
from ...language.first_order import FirstOrderForm
from ...language.printing import text
from ...language.vocabulary import t

_JUMPS = (sympy.Heaviside, sympy.sign, sympy.floor, sympy.ceiling, sympy.frac, sympy.Mod, sympy.atan2, sympy.acot)
_RAMPS = (sympy.tanh, sympy.erf, sympy.erfc, sympy.atan, sympy.exp, sympy.cosh, sympy.sech)
_WORDS = (words.grad, words.hess, words.dgrad, words.metric, words.norm, words.dot)


class Switch(NamedTuple):
    mode: sympy.Dummy  # stands for level(quantity)
    level: type[sympy.Function]  # sign or floor
    quantity: sympy.Expr  # smooth in t; it may hold the modes of earlier switches


class Pieces(NamedTuple):
    field: tuple[sympy.Expr, ...]
    switches: tuple[Switch, ...]
    may_hide_pulses: bool  # a coefficient may be flat for long and then change, with no switch in t to say so

    @property
    def formulas(self) -> tuple[sympy.Expr, ...]:
        """What is computed apart from the flow's own formulas."""
        return (*self.field, *(switch.quantity for switch in self.switches)) if self.switches else ()


@lru_cache(maxsize=512)
def pieces_of(form: FirstOrderForm) -> Pieces:
    modes: dict[tuple[type[sympy.Function], sympy.Expr], sympy.Dummy] = {}

    def mode(level: type[sympy.Function], quantity: sympy.Expr) -> sympy.Expr:
        quantity = reduce_coefficient(quantity)
        if not quantity.has(t) or quantity.has(*form.state):
            return level(quantity)
        if level is sympy.sign and quantity.could_extract_minus_sign():
            return -modes.setdefault((level, -quantity), sympy.Dummy())
        return modes.setdefault((level, quantity), sympy.Dummy())

    def freeze(node: sympy.Basic) -> sympy.Basic:
        if not (node.args and node.has(t)):
            return node
        parts = [freeze(part) for part in node.args]
        if node.has(*form.state):
            return node.func(*parts)
        if isinstance(node, Relational):
            return node.func(mode(sympy.sign, parts[0] - parts[1]), 0)
        if isinstance(node, sympy.Min | sympy.Max):
            best, wins = parts[0], sympy.Le if isinstance(node, sympy.Min) else sympy.Ge
            for rival in parts[1:]:
                best = sympy.Piecewise((best, wins(mode(sympy.sign, best - rival), 0)), (rival, True))
            return best
        for quantity in _centres(node.func(*parts)):
            mode(sympy.sign, quantity)
        match node.func:
            case sympy.Heaviside:
                return sympy.Heaviside(mode(sympy.sign, parts[0]), *parts[1:])
            case sympy.sign | sympy.floor:
                return mode(node.func, parts[0])
            case sympy.Abs:
                return mode(sympy.sign, parts[0]) * parts[0]
            case sympy.ceiling:
                return -mode(sympy.floor, -parts[0])
            case sympy.frac:
                return parts[0] - mode(sympy.floor, parts[0])
            case sympy.Mod:
                return parts[0] - parts[1] * mode(sympy.floor, parts[0] / parts[1])
            case sympy.atan2 | sympy.acot:  # they jump where their first argument changes sign
                mode(sympy.sign, parts[0])
        return node.func(*parts)

    field = tuple(map(freeze, form.field))
    calls = sympy.Tuple(*field).atoms(Application, Relational)
    hiding = any(call.has(t, *form.state) and not isinstance(call, (*_WORDS, sympy.Piecewise)) for call in calls)
    return Pieces(field, tuple(Switch(symbol, *key) for key, symbol in modes.items()), hiding)


def _centres(node: sympy.Basic) -> list[sympy.Expr]:
    """Quantities, linear in t, that vanish where a smooth function of t has its peak or its steepest slope."""
    if isinstance(node, _RAMPS):
        candidates = [node.args[0], node.args[0].diff(t)]  # the second for a bell, exp(−(t − c)²)
    elif node.is_Pow and node.exp.is_even and node.exp.is_positive:
        candidates = [node.base]
    else:
        return []
    lines = [line for quantity in candidates if (line := quantity.as_poly(t)) is not None and line.degree() == 1]
    # At or before t = 0, as in exp(−t) or (1 + t)², a centre would only cost compilation.
    return [line.as_expr() for line in lines if not (-line.TC() / line.LC()).is_nonpositive]


@lru_cache(maxsize=512)
def state_jumps(form: FirstOrderForm) -> tuple[sympy.Basic, ...]:
    """The calls and conditions through which a coefficient jumps with the state."""
    field = sympy.Tuple(*form.field)
    jumps = [call for call in field.atoms(*_JUMPS) if call.has(*form.state)]
    for choice in field.atoms(sympy.Piecewise):
        jumps += [test for test in choice.atoms(Relational) if test.has(*form.state) and not _joins(choice, test)]
    return tuple(jumps)


def refuse_state_jumps(form: FirstOrderForm) -> None:
    """When such a jump comes depends on the whole path before it, which differentiating the steps would miss."""
    if jumps := state_jumps(form):
        raise ValueError(
            f"simulate cannot be differentiated through {text(jumps[0])}, a jump that depends on the state; "
            "make the coefficient continuous, with Min, Max, Abs or tanh"
        )


def _joins(choice: sympy.Piecewise, test: Relational) -> bool:
    """Whether the branches are seen to agree where the two sides of `test` do."""
    jump = choice.xreplace({test: sympy.true}) - choice.xreplace({test: sympy.false})
    return any(reduce_coefficient(jump.xreplace({a: b})) == 0 for a, b in (test.args, test.args[::-1]) if a.args)
