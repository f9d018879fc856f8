"""The lines that a certificate prints. Each number is exact, or rounded to the side on which the claim stays true."""

import re
from collections.abc import Sequence
from functools import partial

import sympy
from flint import fmpq

from discretize.method import Method
from discretize.sequences import k
from flows.flow import Flow
from flows.language import vocabulary as words
from flows.language.parameters import is_symbolic
from flows.language.printing import text

from ...classes import FunctionClass
from ...energy import Energy
from ..exact.decimals import DOWN, UP, shown, written
from ..exact.resting import starts_at_rest
from ..exact.sampling import changes_with_time
from ..kernel.coefficients import ONE, Coefficient
from ..kernel.forms import STAR, Scalar, Variable, Vector, weighted_sum
from ..kernel.statement import System
from ..translation.parameters import Parameters, Span, exact
from ..translation.to_sympy import Writer, exponent_of, growth_of
from .names import Lines, signed_sum, spell, update_sign
from .sections import Saved


def _number(system: System, parameters: Parameters, c: Coefficient, *, bare: bool = False) -> str:
    """Exactly, in the user's symbols. Unless `bare`, it can stand in a product."""
    if isinstance(c, fmpq):
        return written(c)
    formula = parameters.formula(c, words.t if system.is_flow else k)
    return f"({text(formula)})" if formula.is_Add and not bare else text(formula)


def _safely(saved: Saved, c: Coefficient, digits: int, side: str) -> str:
    """A short fraction is kept, so that a sharp figure stays sharp."""
    if not isinstance(c, fmpq):
        return _number(saved.system, saved.parameters, c, bare=True)
    return written(c) if c.q < 1000 and len(written(c)) < 8 else shown(c, digits, side)


def _bracketed(number: str) -> str:
    return number if re.fullmatch(r"[\w.^]+|\([^()]*\)\^\d+|[\d.]+e-\d+", number) else f"({number})"


def subject(
    given: Method | Flow | None,
    system: System,
    function_class: FunctionClass,
    parameters: Parameters,
    limit: float | None,
) -> list[str]:
    """What a claim is about. `limit` is the best rate or factor that the class's quadratics allow."""
    number = partial(_number, system, parameters)
    if given is None or not _is_named(given, system):
        writer = Lines(number, system, oracles=False)
        equations = [*writer.definitions(system.update, update_sign(system.is_flow)), *writer.points()]
        lines = [f"for the {'flow' if system.is_flow else 'method'}", *(f"  {line}" for line in equations)]
    else:
        # Every digit is shown: the claim can be false for a nearby value.
        values = (
            f"{name}={text(c) if is_symbolic(c) else written(exact(c))}"
            for name, c in given.params.items()
            if not isinstance(name, words.Vector)
        )
        lines = [f"for {given.name}({', '.join(values)})"]
    if function_class.is_built_in:
        lines.append(f"on {function_class!r},")
    else:
        lines += [
            "on the class of functions with",
            *(f"  {text(i)} >= 0" for i in function_class.inequalities.values()),
        ]
    if parameters.ranges:
        lines.append(f"for all {', '.join(map(_range, parameters.spans))},")
    if limit is not None:
        best = f"rate above {shown(limit, 8, UP)}" if system.is_flow else f"factor below {shown(limit, 8, DOWN)}"
        lines.append(f"whose quadratics allow no {best}")
    return lines


def _is_named(given: Method | Flow, system: System) -> bool:
    """Whether its name and parameters tell a reader what it is. Those of a preset with a schedule do not."""
    is_scheduled = isinstance(given, Method) and given.flow is None and changes_with_time(system)
    return given.name not in ("Flow", "Method") and not is_scheduled


def _range(span: Span) -> str:
    name, low, high = (written(exact(part)) if part.is_Rational else text(part) for part in span[1:4])
    if span.high is sympy.oo:
        return f"{name} >{'=' * span.has_low} {low}"
    return f"{low} <{'=' * span.has_low} {name} <{'=' * span.has_high} {high}"


def certified(saved: Saved, about: Sequence[str]) -> list[str]:
    """The verdict, the subject, and last what follows for a run."""
    system, proof = saved.system, saved.proof
    if proof.level != system.neutral:
        verdict = f"{'rate' if system.is_flow else 'factor'} {_speed(saved)}"
    elif proof.floor is not None and proof.summand:
        verdict = "a bound on a total"
    elif proof.floor is not None and (power := exponent_of(proof.measure)) > 0:
        verdict = f"a bound that falls like 1/{'t' if system.is_flow else 'k'}{f'^{power}' * (power > 1)}"
    elif proof.summand:
        verdict = "a bound on the change of the energy"
    else:
        verdict = "the energy never rises" if proof.floor is None else "a bound for all time"
    assumed = [f"where f is {proof.smoothness(system)}"] * system.is_flow
    if proof.floor is None or proof.ceiling is None:  # what follows then speaks of V
        assumed.append(f"with V = {Energy.from_exact(Writer(system, saved.parameters).scalar(proof.energy))},")
    return [f"certified: {verdict}", *about, *assumed, _consequence(saved)]


def _speed(saved: Saved) -> str:
    level = saved.proof.level
    return _safely(saved, -level, 15, DOWN) if saved.system.is_flow else _safely(saved, level, 15, UP)


def _decay(saved: Saved) -> list[str]:
    system = saved.system
    if saved.proof.level == system.neutral:
        return []
    if not system.is_flow:
        return [f"{_bracketed(_speed(saved).replace('**', '^'))}^k"]
    elapsed = signed_sum(
        [(ONE, "t"), *[(-system.t0, "")] * bool(system.t0)], partial(_number, system, saved.parameters), ""
    )
    rate = "" if saved.proof.level == -1 else f"{_bracketed(_speed(saved))} "
    return [f"exp(-{rate}{_bracketed(elapsed)})"]


def _consequence(saved: Saved) -> str:
    system, proof = saved.system, saved.proof
    total = []
    if proof.summand:
        summand = _scalar(saved, proof.summand)
        total = [f"the integral of {summand} up to t" if system.is_flow else f"the sum of {summand} before step k"]
    if proof.floor is None:
        left = " + ".join(["V(t)" if system.is_flow else "V[k]", *total])
        return f"{left} <= {' * '.join([*_decay(saved), 'V at the start'])}"
    if proof.lag is not None and proof.ceiling is None:
        trailing = _scalar(saved, weighted_sum([(proof.floor, proof.measure)]))
        return f"{trailing} <= {' * '.join([*_decay(saved), 'the larger of V and itself at the start'])}{_start(saved)}"
    weight = ONE if total else growth_of(system, proof.measure)
    scale = ONE if total else proof.floor
    measure = weighted_sum([(proof.floor / scale / weight, proof.measure)])
    left = " + ".join([*[_scalar(saved, measure)] * bool(measure or not total), *total])
    constant = (ONE if proof.ceiling is None else proof.ceiling) / scale
    if is_plainly_nonnegative(proof.measure if proof.ceiling is None else proof.initial):
        size = _safely(saved, constant, 3 if _decay(saved) else 8, UP)
    else:  # what it multiplies may be negative, so that neither side is safe
        size = _number(system, saved.parameters, constant, bare=True)
    factors = [*[_bracketed(size)] * (constant != 1), *_decay(saved)]
    factors.append("V at the start" if proof.ceiling is None else _scalar(saved, proof.initial, whole=True))
    divisor = _bracketed(_number(system, saved.parameters, weight, bare=True).replace("**", "^"))
    return f"{left} <= {' * '.join(factors)}{f' / {divisor}' * (weight != 1)}{_start(saved)}"


def is_plainly_nonnegative(scalar: Scalar) -> bool:
    terms = [*(c if u == v else -ONE for c, u, v in scalar.products), *(c for c, _ in scalar.gaps)]
    return all(isinstance(c, fmpq) and c > 0 for c in terms)


def _scalar(saved: Saved, scalar: Scalar, *, whole: bool = False) -> str:
    system, writer = saved.system, Writer(saved.system, saved.parameters)

    def vector(v: Vector) -> str:
        first = next((name for name in v if name != STAR), None)
        if isinstance(first, Variable) and (first == system.x or first not in system.update):
            name = "x(t)" if first == system.x and system.is_flow else spell(first)
            if v in ({first: ONE}, {first: ONE, STAR: -ONE}):
                return name + " - x*" * (STAR in v)
        return text(writer.vector(v))

    terms = [(c, f"(f({vector(query.position)}) - f*)") for c, query in scalar.gaps]
    terms += [(c, f"|{vector(u)}|^2" if u == v else f"<{vector(u)}, {vector(v)}>") for c, u, v in scalar.products]
    line = signed_sum(terms, partial(_number, system, saved.parameters), " * ")
    return f"({line})" if whole and (len(terms) > 1 or line.startswith("-")) else line


def _start(saved: Saved) -> str:
    system, number = saved.system, partial(_number, saved.system, saved.parameters)
    when = f" at t = {number(system.t0, bare=True)}" if system.t0 else ""
    if saved.proof.ceiling is None or system.start is None:
        return when and f", which is{when}"
    if starts_at_rest(system):
        return f" from rest{when}"
    writer = Lines(number, oracles=False)
    return f" from the start {', '.join([*writer.definitions(system.start), *writer.points()])}{when}"
