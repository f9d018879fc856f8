"""A proof as LaTeX. Formulas are inline, so that long ones break across lines."""

import re
from collections.abc import Callable, Mapping

import sympy
from flint import fmpq

from flows.language.printing import escape

from ..classes import FunctionClass
from .forms import STAR, Formula, Scalar, Vector, atom
from .members import read_inequalities
from .notation import in_order, signed_sum, worth_naming
from .numbers import UP, rounded, shown, written
from .points import Points
from .reading import exact
from .statement import START, Proof, System, Use
from .verifier import Remainder, verify

Number = Callable[[fmpq], str]


def _text(words: str) -> str:
    """A user's words. pdflatex stops at most letters beyond ASCII, so those are spelled by name."""
    return escape("".join(filter(str.isprintable, " ".join(words.split()))).encode("ascii", "namereplace").decode())


def _power_of_ten(decimal: str) -> str:
    return re.sub(r"e(-?\d+)", r"\\cdot 10^{\1}", decimal)


def _exact(value: fmpq) -> str:
    spelled = _power_of_ten(written(value))
    if len(spelled) > 60:
        return "(" + re.sub(r"(\d{20})", r"\1\\allowbreak ", spelled) + ")"
    return re.sub(r"(\d+)/(\d+)", r"\\frac{\1}{\2}", spelled)


def _short(value: fmpq) -> str:
    return _power_of_ten(shown(value, 5))


def _name(name: str) -> str:
    if name.endswith("'"):
        return rf"\frac{{d}}{{dt}}{_name(name[:-1])}"
    if name.startswith("grad("):
        return rf"\nabla f({_name(name[5:-1])})"
    if name == STAR:
        return r"x_\star"
    base, _, index = name.removesuffix("]").partition("[")
    if not index and re.fullmatch(r"[a-z]\d+", base):
        base, index = base[0], base[1:]
    letter = base if re.fullmatch("[A-Za-z]", base) else rf"\textit{{{_text(base)}}}"
    return f"{letter}_{{{index}}}" if index else letter


def _vector(vector: Vector, number: Number = _exact) -> str:
    return signed_sum(((c, _name(name)) for c, name in in_order(vector)), number, r"\,")


def _scalar(scalar: Scalar, number: Number = _exact) -> str:
    terms = [(c, rf"F({_name(point)})") for c, point in scalar.gaps]
    for c, u, v in scalar.products:
        left, right = _vector(u, number), _vector(v, number)
        terms.append((c, rf"\|{left}\|^2" if u == v else rf"\langle {left}, {right}\rangle"))
    return signed_sum(terms, number, r"\,")


def _lines(*formulas: str, note: str = "") -> str:
    body = "\\\\[2pt]\n".join(f"${formula}$" for formula in formulas)
    return f"\\begin{{quote}}\\raggedright\n{body}{note}\n\\end{{quote}}"


def _definitions(points: Mapping[str, Vector]) -> list[str]:
    return [f"{_name(point)} = {_vector(position)}" for point, position in worth_naming(points).items()]


def _inequality(formula: Formula) -> str:
    return ",\\quad ".join([_scalar(formula.scalar), *_definitions(formula.points)]).replace("y_{", r"\eta_{")


def _update(system: System, variable: str) -> str | None:
    after = system.update[variable]
    if system.is_flow:
        return rf"\dot {variable} = {_vector(after)}"
    base, index = variable[:-1].split("[k")
    following = f"{base}[k{int(index or 0) + 1:+}]".replace("+0]", "]")
    return None if after == atom(following) else f"{_name(following)} = {_vector(after)}"


def _measure(proof: Proof, point: str) -> str:
    return rf"\|{point} - x_\star\|^2" if proof.measure == "distance" else rf"(f({point}) - f_\star)"


def bound(system: System, proof: Proof) -> str:
    """What the proof means for a run."""
    speed = _exact(abs(proof.level))
    now, decay = ("x(t)", rf"e^{{-{speed}\,t}}") if system.is_flow else ("x_k", f"({speed})^k")
    whence = r"\text{from rest}" if system.starts_at_rest else rf"\text{{from }} {_start(system)}"
    start = "V_0" if proof.ceiling is None else rf"{_measure(proof, _name(START))}\quad{whence}"
    constant = _exact(rounded((proof.ceiling or 1) / proof.floor, 3, UP))
    return _tell_starts_apart(system, rf"{_measure(proof, now)} \le {constant}\cdot {decay}\,{start}")


def _start(system: System) -> str:
    """Each variable of the state at k = 0, or at t = 0."""

    def first(variable: str) -> str:
        if system.is_flow:
            return f"{variable}(0)"
        base, index = variable[:-1].split("[k")
        return _name(f"{base}[{int(index or 0)}]").replace("_{0}", "_0")

    own = ((name, value) for name, value in (system.rest or {}).items() if (name, value) != ("x[k]", atom(START)))
    return r",\ ".join(f"{first(name)} = {_vector(value)}" for name, value in own)


def _tell_starts_apart(system: System, source: str) -> str:
    """A custom start may move the first iterate away from the x0 that is given, which then needs its own name."""
    moved = system.rest is not None and system.rest[system.x] != atom(START)
    return source.replace(_name(START), r"x_{\mathrm{in}}") if moved else source


def _argument(claim: str, uses: tuple[Use, ...], labels: list[str], remainder: Remainder) -> list[str]:
    def known(use: Use) -> str:
        number = labels.index(use.inequality) + 1
        if use.q is None:
            return rf"\ddot I_{{{number}}}({_name(use.p)})"
        return f"I_{{{number}}}({_name(use.p)}{'' if use.p == use.q else ', ' + _name(use.q)})"

    weighted = signed_sum(((use.weight, known(use)) for use in uses), _exact, r"\,")
    rest = Scalar(tuple((c, v, v) for c, v in remainder.squares), tuple((c, y) for y, c in remainder.gaps.items()))
    return [_lines(f"{claim} = {weighted} + R,", rf"R \approx {_scalar(rest, _short)}.")]


def theorem(system: System, function_class: FunctionClass, proof: Proof) -> str:
    inequalities = read_inequalities(function_class)
    remainders = verify(system, inequalities, proof)
    used = [use for uses in proof.uses.values() for use in uses]
    labels = [label for label in inequalities if any(use.inequality == label for use in used)]
    points = Points({**system.points, **proof.points})
    energy = proof.energy.at({name: atom(name) for name in system.update}, points.locate)
    own = {point: position for point, position in points.within(energy).items() if point not in system.points}
    members = _text(function_class.name)
    if not function_class.is_built_in:  # its name says nothing, so the theorem points to what it assumes
        members += ", of which we assume only the inequalities $I \\ge 0$ listed in the proof"
    else:
        constants = ((name if name == "L" else "\\" + name, c) for name, c in function_class.constants.items())
        shown_as = [
            f"${n} = " + (r"\infty" if c == sympy.oo else _exact(exact(c))) + "$" for n, c in constants if c is not None
        ]
        members += f" with {', '.join(shown_as)}"
    now, speed = _name(system.x), _exact(abs(proof.level))
    claims = {
        "decrease": rf"-\dot V - {speed}\,V" if system.is_flow else rf"{speed}\,V_k - V_{{k+1}}",
        "floor": rf"V - {_exact(proof.floor)}\,{_measure(proof, now)}",
        "ceiling": rf"{_exact(proof.ceiling or fmpq())}\,{_measure(proof, _name(START))} - V_0",
    }
    parts = [
        rf"\paragraph{{Theorem.}} Let $f$ be {proof.smoothness(system)},",
        f"and of the class {members}.",
        r"Let $x_\star$ be a minimiser for which the inequalities of the class hold, and let $F = f - f_\star$.",
        "Along every " + ("solution of" if system.is_flow else "run of"),
        _lines(*filter(None, (_update(system, name) for name in system.update)), *_definitions(system.points)),
        "the energy",
        _lines(f"V = {_scalar(energy)}", *_definitions(own)),
        "satisfies "
        + (rf"$\dot V \le -{speed}\,V$" if system.is_flow else rf"$V_{{k+1}} \le {speed}\,V_k$")
        + ", and so",
        _lines(bound(system, proof) + "."),
    ]
    if proof.ceiling is not None and system.rest and system.starts_at_rest:
        start = ", ".join(f"${_name(name)} = {_vector(value)}$" for name, value in system.rest.items())
        parts.append(f"A run from rest starts with {start}.")
    elif proof.ceiling is not None:
        parts.append(f"Here ${_name(START)}$ is any point, the one that the run is given.")
    parts.append(
        r"\paragraph{Proof.} Besides $F \ge 0$, the class gives these non-negative quantities at all $p$ and $q$."
    )
    for number, label in enumerate(labels, start=1):
        parts.append(_lines(f"I_{{{number}}} = {_inequality(inequalities[label])}", note=rf"\quad({_text(label)})"))
    if any(use.q is None for use in used):
        parts.append(
            r"$\ddot I(y)$ is the limit of $I(y(t), y(t + \varepsilon))/\varepsilon^2$, which is non-negative too."
        )
    if added := _definitions(
        {y: at for y, at in proof.points.items() if (y, at) != ("x[k+1]", system.update[system.x])}
    ):
        parts += ["We also name the points", _lines(*added)]
    parts.append(
        "Each identity below defines its remainder $R$. The weights are exact. $R$ was shown in exact arithmetic to be"
        " a non-negative combination of squares and of values of $F$, and is printed to five digits."
    )
    for claim, remainder in remainders.items():
        parts += _argument(claims[claim], proof.uses[claim], labels, remainder)
    parts += [r"Every term on the right is non-negative. \hfill$\square$", ""]
    return _tell_starts_apart(system, "\n".join(parts))


def document(body: str) -> str:
    packages = r"\usepackage[T1]{fontenc}", r"\usepackage{amsmath,amssymb}", r"\usepackage[margin=2.5cm]{geometry}"
    return "\n".join([r"\documentclass{article}", *packages, r"\begin{document}", body + r"\end{document}", ""])
