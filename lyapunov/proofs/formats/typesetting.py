"""A theorem and its proof as LaTeX, in exact numbers. Formulas are inline, so that long ones break across lines."""

from collections.abc import Sequence
from typing import get_args

import sympy
from flint import fmpq

from ..exact.decimals import UP, rounded
from ..exact.resting import starts_at_rest
from ..exact.squares import completed_squares
from ..exact.successors import is_explicit
from ..kernel.claims import Moment
from ..kernel.coefficients import ONE, Coefficient, Ratio
from ..kernel.domain import Range
from ..kernel.forms import START, P, Q, Query, Scalar, Variable, Vector, atom, combination, queries_behind, weighted_sum
from ..kernel.statement import ClaimName, Squares, System, Use
from ..kernel.verifier import verify
from ..translation.members import read_inequalities
from ..translation.to_sympy import growth_of
from .mathematics import Notation, letter, plain_text
from .sections import Saved
from .summary import is_plainly_nonnegative

Terms = list[tuple[Coefficient, str]]

_LONGEST_NUMBER = 60  # characters; completing the squares can make numbers far longer than those of the form itself

# U and Z stand for any two points.
_DEFINITIONS = {
    "StronglyConvex": r"$f - \frac{\mu}{2}\|\cdot\|^2$ is convex",
    "Convex": "$f$ is convex",
    "Smooth": "",
    "PolyakLojasiewicz": r"$\|\nabla f(U)\|^2 \ge 2\mu\,F(U)$ for all $U$ (the Polyak--{\L}ojasiewicz inequality)",
    "QuasarConvex": (
        r"$\langle\nabla f(U), U - x_\star\rangle \ge \kappa\,(F(U) + \frac{\mu}{2}\|U - x_\star\|^2)$ for all $U$ "
        "(quasar-convexity)"
    ),
    "StronglyQuasiconvex": (
        r"$f((1 - \theta)U + \theta Z) \le \max(f(U), f(Z)) - \frac{\gamma}{2}\theta(1 - \theta)\|U - Z\|^2$ for all "
        r"$U$, $Z$ and $0 \le \theta \le 1$ (strong quasiconvexity)"
    ),
}
_WITH_KAPPA = r"$\langle\nabla f(U), U - x_\star\rangle \ge \kappa\,F(U)$ for all $U$"
_LIPSCHITZ = r"$\nabla f$ is $L$-Lipschitz"


def bound(saved: Saved) -> str:
    """What the proof means for a run, as one formula."""
    paper = _Paper(saved)
    line = paper.consequence()
    notes = [*(paper.start() if saved.proof.ceiling is not None else ()), *paper.points(), *paper.roots()]
    return r",\quad ".join([line, r"F = f - f(x_\star)", *notes] if "F(" in line else [line, *notes])


def theorem(saved: Saved) -> str:
    paper = _Paper(saved)
    return "\n".join([*paper.setting(), *paper.statement(), *paper.argument(), ""])


def document(body: str) -> str:
    packages = r"\usepackage[T1]{fontenc}", r"\usepackage{amsmath,amssymb}", r"\usepackage[margin=2.5cm]{geometry}"
    return "\n".join([r"\documentclass{article}", *packages, r"\begin{document}", body + r"\end{document}", ""])


def _display(*formulas: str, end: str = "") -> str:
    body = "\\\\[3pt]\n".join(f"${formula}$" for formula in formulas)
    return f"\\begin{{quote}}\\raggedright\\linespread{{1.25}}\\selectfont\n{body}{end}\n\\end{{quote}}"


def _listed(formulas: Sequence[str]) -> str:
    return ", ".join(f"${formula}$" for formula in formulas)


class _Paper:
    def __init__(self, saved: Saved) -> None:
        self.saved, self.system, self.proof = saved, saved.system, saved.proof
        self.write, self.moment = Notation(saved.system), Moment(saved.system)
        taken = {*(span.name for span in self.system.parameters), *(name.name for name in self.system.update)}
        free = [name for name in "uzyabcdeghijmnops" if name not in taken]
        self.pair = free[0], free[1]
        self.labels = [label for label in saved.function_class.formulas if label in saved.used]
        self._defined: set[Variable] = set()
        self._name_points(free[2])

    def _name_points(self, word: str) -> None:
        """Where a method takes its one gradient is y[k], and a step later y[k+1]."""
        names, labels = self.write.names, self.write.labels
        own = [query for query in self.system.queries if names.where(query) in names.positions]
        if len(own) != 1 or (name := names.where(own[0])).offset is not None:
            return
        labels[name] = word if self.system.is_flow else f"{word}_k"
        used = [position for uses in self.proof.uses.values() for use in uses for position in (use.p, use.q)]
        if not self.system.is_flow and is_explicit(own[0]):
            after = self.moment.next.vector(own[0].position)
            is_used = any(position and self.moment.during.vector(position) == after for position in used)
            if is_used and (later := names.of(after)).offset is None and later in names.positions:
                labels.setdefault(later, f"{word}_{{k+1}}")

    def points(self, names: Sequence[Variable] | None = None) -> list[str]:
        """The definitions of those that have turned up since the last call."""
        new = [name for name in (self.write.names.positions if names is None else names) if name not in self._defined]
        self._defined.update(new)
        positions = self.write.names.positions
        return self.write.definitions(name for name in new if name in positions and name.offset is None)

    def setting(self) -> list[str]:
        members, (u, z) = self.saved.function_class, self.pair
        parts = [
            rf"\paragraph{{The class.}} Let $f$ be {self.proof.smoothness(self.system)} on $\mathbb{{R}}^n$,",
            r"let $x_\star$ be a minimiser, and write $F = f - f(x_\star)$.",
        ]
        kind = type(members).__name__
        if not members.is_built_in or kind not in _DEFINITIONS:
            return [*parts, f"Of the class {plain_text(members.name)} we assume only the inequalities in the proof."]
        finite = {name: c for name, c in members.constants.items() if c is not None and c != sympy.oo}
        facts = [_DEFINITIONS[kind]] * bool(_DEFINITIONS[kind])
        facts += [_WITH_KAPPA] * (kind == "StronglyQuasiconvex" and "kappa" in finite) + [_LIPSCHITZ] * ("L" in finite)
        sentence = ", and that ".join(facts).translate({ord("U"): f" {u}", ord("Z"): f" {z}"})
        values = []
        for name, c in finite.items():
            word, value = letter(name), self.write.number(self.saved.parameters.number(c, "the class"))
            if any(letter(own.name) == word and own != c for own in self.saved.parameters.rules):  # a name is taken
                sentence = sentence.replace("$L$" if name == "L" else f"\\{name}", _hatted(name))
                word = _hatted(name).strip("$")
            values += [f"{word} = {value}"] * (word != value)
        return [*parts, f"Assume that {sentence}{f', with {_listed(values)}' * bool(values)}."]

    def _range(self, span: Range) -> str:
        name, low = letter(span.name), self.write.number(span.low)
        if span.high is None:
            return " ".join([name, r"\ge" if span.has_low else ">", low])
        first, second = (r"\le" if closed else "<" for closed in (span.has_low, span.has_high))
        return f"{low} {first} {name} {second} {self.write.number(span.high)}"

    def ranges(self) -> list[str]:
        return [self._range(span) for span in self.system.parameters]

    def roots(self) -> list[str]:
        """What the unknowns are in the user's symbols, where they are not those symbols."""
        found = []
        for span, meaning in zip(self.system.parameters, self.saved.parameters.meanings, strict=True):
            if not meaning.is_Symbol:
                square = sympy.latex(meaning**2, symbol_names={s: letter(s.name) for s in meaning.free_symbols})
                found.append(rf"{letter(span.name)} = \sqrt{{{square}}}")
        return found

    def _equations(self) -> list[str]:
        system, write = self.system, self.write
        x, *others = system.update
        if not system.is_flow:
            pairs = ((Variable(name.name, (name.offset or 0) + 1), after) for name, after in system.update.items())
            return [f"{write.variable(name)} = {self._step(after)}" for name, after in pairs if after != atom(name)]
        if not others:
            return [rf"\dot x = {write.vector(system.update[x])}"]
        return [self._speed(r"\ddot x", r"\frac{d}{dt}") + " = " + write.vector(system.update[others[0]])]

    def _step(self, after: Vector) -> str:
        """As a gradient step from a named point, if it is one."""
        for query in self.system.queries:
            name, rest = self.write.names.where(query), combination([(1, after), (-1, query.position)])
            if name.offset is None and rest and all(isinstance(term, Query) for term in rest):
                steps = ((c, word) for word, c in self.write.collected(rest).items())
                return self.write.sum([(ONE, self.write.variable(name)), *steps])
        return self.write.vector(after)

    def _speed(self, plain: str, before: str = "") -> str:
        """The second variable of a flow, which is x' and perhaps a multiple of the gradient."""
        second = atom(list(self.system.update)[1])
        return plain if self.system.update[self.system.x] == second else f"{before}({self.write.vector(second)})"

    def start(self) -> list[str]:
        system, write = self.system, self.write
        start, t0 = dict(system.start or {}), write.number(system.t0)
        if system.is_flow:
            words = [f"x({t0})", *(self._speed(r"\dot x") + f"({t0})" for _ in list(start)[1:])]
            if len(start) == 2 and starts_at_rest(system):
                return [f"x({t0}) = x_0", rf"\dot x({t0}) = 0"]
        else:
            words = [write.variable(name, index="0") for name in start]
        pairs = zip(words, map(write.vector, start.values()), strict=False)
        return [f"{word} = {value}" for word, value in pairs if (word, value) != ("x_{0}", "x_0")]

    @property
    def _energies(self) -> tuple[str, str]:
        """Now, and at the start."""
        return ("V", f"V({self.write.number(self.system.t0)})") if self.system.is_flow else ("V_k", "V_0")

    def _decay(self) -> str:
        system, write, level = self.system, self.write, self.proof.level
        if level == system.neutral:
            return ""
        if not system.is_flow:
            return rf"\bigl({write.number(level)}\bigr)^k\,"
        elapsed = f"({write.sum([(ONE, 't'), (-system.t0, '')])})" if system.t0 else "t"
        return rf"e^{{{write.sum([(level, elapsed)])}}}\,"

    def _trailing(self) -> str:
        """The definition of W, the bounded quantity of a proof with a lag."""
        bounded = weighted_sum([(self.proof.floor or 0, self.proof.measure)])
        return f"{self._energies[0].replace('V', 'W')} = {self.write.scalar(bounded)}"

    def consequence(self) -> str:
        system, proof, write = self.system, self.proof, self.write
        now, first = self._energies
        total: Terms = []
        if proof.summand:
            summand = write.scalar(proof.summand)
            integral = rf"\int_{{{write.number(system.t0)}}}^t \bigl({summand}\bigr)\,dt"
            total = [(ONE, integral if system.is_flow else rf"\sum_{{j<k}} \bigl[{summand}\bigr]_{{k=j}}")]
        if proof.floor is None:
            return rf"{write.sum([(ONE, now), *total])} \le {self._decay()}{first}"
        if proof.lag is not None and proof.ceiling is None:
            return rf"{self._trailing()} \le {self._decay()}\max({first}, {first.replace('V', 'W')})"
        weight, scale = (ONE, ONE) if total else (growth_of(system, proof.measure), proof.floor)
        left = write.sum([*write.terms(weighted_sum([(proof.floor / scale / weight, proof.measure)])), *total])
        constant = (ONE if proof.ceiling is None else proof.ceiling) / scale
        if proof.ceiling is not None:
            first = write.scalar(proof.initial)
            first = first if [c for c, _ in write.terms(proof.initial)] == [1] else rf"\bigl({first}\bigr)"
        safe = is_plainly_nonnegative(proof.measure if proof.ceiling is None else proof.initial)
        if safe and isinstance(constant, fmpq) and constant.q >= 1000:
            constant = rounded(constant, 3 if self._decay() else 8, UP)
        return rf"{left} \le {write.sum([(constant / weight, self._decay() + first)])}"

    def statement(self) -> list[str]:
        system, proof, write = self.system, self.proof, self.write
        parts = [r"\paragraph{Theorem.}"]
        if system.parameters:
            roots = self.roots()
            parts.append(f"Let {_listed(self.ranges())}{f', where {_listed(roots)}' * bool(roots)}.")
        equations = self._equations()
        points = self.points([write.names.where(query) for query in system.queries])
        parts += [f"Take any {'solution' if system.is_flow else 'run'} of", _display(*points, *equations)]
        if proof.ceiling is not None:
            start = self.start()
            start += self.points([write.names.where(y) for y in queries_behind((system.start or {}).values())])
            given = f"any point ${write.variable(START)}$"
            parts.append(f"that starts with {_listed(start)}, for {given}." if start else f"that starts from {given}.")
        now, _ = self._energies
        energy = f"{now} = {write.scalar(proof.energy)}"
        if system.is_flow:
            change = r"\dot V \le " + write.sum([*[(proof.level, "V")] * bool(proof.level), *self._less(proof.summand)])
        else:
            change = r"V_{k+1} \le " + write.sum([(proof.level, "V_k"), *self._less(proof.summand)])
        consequence = self.consequence()
        stated = [y for part in (proof.energy, proof.summand, proof.measure, proof.initial) for y in part.queries]
        later = f"t > {write.number(system.t0)}" if system.is_flow else r"k \ge 0"
        if not system.is_flow and not system.domain("from the start").is_positive(growth_of(system, proof.measure)):
            later = r"k \ge 1"
        lipschitz = "Lipschitz" in proof.smoothness(system)
        return [
            *parts,
            "Then the energy" if proof.ceiling is not None else "from any state. Then the energy",
            _display(energy, *self.points([write.names.where(query) for query in stated])),
            f"satisfies ${change}${' almost everywhere' * lipschitz}, and for all ${later}$",
            _display(consequence, end="."),
        ]

    def _less(self, scalar: Scalar) -> Terms:
        return [(-c, word) for c, word in self.write.terms(scalar)]

    def _inequalities(self, inequalities: dict[str, Scalar]) -> list[str]:
        lines = []
        for number, label in enumerate(self.labels, start=1):
            write = Notation(self.system, self.pair)
            formula = write.scalar(inequalities[label])
            formula = r",\quad ".join([formula, *write.definitions(write.names.positions)])
            points = self.pair if _has_q(inequalities[label]) else self.pair[:1]
            title = plain_text(self.saved.function_class.title(label))
            lines.append(_display(f"I_{{{number}}}({', '.join(points)}) = {formula}", end=rf"\quad({title})"))
        return lines

    def _use(self, use: Use, inequality: Scalar) -> tuple[Coefficient, str]:
        number = self.labels.index(use.inequality) + 1
        points = [use.p, *([use.q] if use.q is not None and _has_q(inequality) else [])]
        arguments = ", ".join(self.write.point(self.moment.during.vector(point)) for point in points)
        return use.weight, f"{'J' if use.q is None else 'I'}_{{{number}}}({arguments})"

    def _squares(self, form: Scalar) -> Terms | None:
        """None if the numbers would be too long to be of use."""
        squares = completed_squares(form, self.system)
        numbers = [c for size, vector in squares or () for c in (size, *vector.values())]
        if squares is None or any(len(str(c)) > _LONGEST_NUMBER for c in numbers):
            return None
        return self.write.terms(Scalar(tuple((c, v, v) for c, v in squares)))

    def _block(self, block: Squares, forms: list[str]) -> Terms:
        """As squares or, failing that, as the name of a form that is added to `forms`."""
        vectors = [u for _, u, _ in self.moment.expand_squares(*block).products]
        stand_ins = [atom(Variable("", i)) for i in range(len(vectors))]
        images = [combination(zip(row, stand_ins, strict=True)) for row in block.matrix]
        form = Scalar(tuple((ONE, u, image) for u, image in zip(stand_ins, images, strict=True)))
        squares = completed_squares(form, self.system) or []
        if all(len(str(c)) <= _LONGEST_NUMBER for size, v in squares for c in (size, *v.values())):
            whole = [(c * block.weight, _put(v, vectors)) for c, v in squares]
            return self.write.terms(Scalar(tuple((c, v, v) for c, v in whole)))
        names = [f"w_{{{i}}}" for i in range(1, len(vectors) + 1)]
        terms = [
            (c * (1 if i == j else 2), rf"\langle {names[i]}, {names[j]}\rangle")
            for i, row in enumerate(block.matrix)
            for j, c in enumerate(row)
            if c and i <= j
        ]
        meanings = (f"{name} = {self.write.vector(v)}" for name, v in zip(names, vectors, strict=True))
        return [(block.weight, _named(r",\quad ".join([self.write.sum(terms), *meanings]), forms))]

    def _identity(self, claim: ClaimName, rest: Scalar, inequalities: dict[str, Scalar], forms: list[str]) -> str:
        proof, write, (now, first) = self.proof, self.write, self._energies
        after = r"\dot V" if self.system.is_flow else "V_{k+1}"
        if claim == "decrease":
            terms = [*[(proof.level, now)] * bool(proof.level), (-ONE, after), *self._less(proof.summand)]
        elif claim == "floor" and proof.lag is not None:
            terms = [
                (proof.lag, now.replace("V", "W")),
                (proof.level - proof.lag, now),
                (-ONE, after.replace("V", "W")),
            ]
            terms = [term for term in terms if term[0]]
        elif claim == "floor":
            terms = [(ONE, now), *self._less(weighted_sum([(proof.floor or ONE, proof.measure)]))]
        else:
            first = first.replace("V", "W") if claim == "outset" else first
            terms = [*write.terms(weighted_sum([(proof.ceiling or 0, proof.initial)])), (-ONE, first)]
        right = [self._use(use, inequalities[use.inequality]) for use in proof.uses.get(claim, ()) if use.weight]
        right += [term for block in proof.squares.get(claim, ()) for term in self._block(block, forms)]
        squares = self._squares(rest)
        right += [(ONE, _named(write.sum(write.expanded(rest)), forms))] if squares is None else squares
        right += write.terms(Scalar(gaps=tuple((c, y) for y, c in rest.expand()[1].items() if isinstance(y, Query))))
        return f"{write.sum(terms)} = {write.sum(right)}"

    def argument(self) -> list[str]:
        system, proof = self.system, self.proof
        inequalities = read_inequalities(self.saved.function_class, self.saved.parameters)
        remainders = verify(system, inequalities, proof)
        parts = [r"\paragraph{Proof.} We have $F \ge 0$."]
        if self.labels:
            parts += [
                "The class also makes the following non-negative, at all points.",
                *self._inequalities(inequalities),
            ]
        limits = {use.inequality for uses in proof.uses.values() for use in uses if use.q is None}
        for number, label in enumerate(self.labels, start=1):
            if label in limits:
                parts += self._limit(number, inequalities[label])
        forms: list[str] = []
        claims = [claim for claim in get_args(ClaimName) if claim in remainders]
        identities = [self._identity(claim, remainders[claim], inequalities, forms) for claim in claims]
        if proof.lag is not None:
            parts.append(f"Put ${self._trailing()}$.")
        if points := self.points():
            parts += ["Write", _display(*points)]
        parts.append(
            "Expanding both sides gives" if len(claims) == 1 else "Expanding both sides gives these identities."
        )
        parts += [_display(identity) for identity in identities]
        if forms:
            parts += [
                "Each of these forms has a positive semidefinite matrix, as exact elimination shows.",
                *map(_display, forms),
            ]
        return [*parts, self._conclusion(claims)]

    def _limit(self, number: int, inequality: Scalar) -> list[str]:
        write = Notation(self.system, self.pair)
        u, speed = self.pair[0], Variable("speed")
        write.labels[speed] = rf"\dot {u}"
        path = Moment(System(True, {P: atom(speed)}, None))
        value = write.sum(write.expanded(path.instance(Use(ONE, "", atom(P), None), {"": inequality})))
        return [
            rf"So is the limit of $I_{{{number}}}({u}(t), {u}(t + \varepsilon))/\varepsilon^2$ along a path, which is",
            _display(f"J_{{{number}}}({u}) = {value}", end="."),
        ]

    def _conclusion(self, claims: Sequence[ClaimName]) -> str:
        proof = self.proof
        varying = [
            c for part in (*proof.uses.values(), *proof.squares.values()) for c, *_ in part if isinstance(c, Ratio)
        ]
        inside = " inside the ranges, so each left side is non-negative there and, by continuity, at their closed ends"
        steps = {
            "decrease": f"{'integrate' if self.system.is_flow else 'iterate'} the first from the start",
            "floor": "bound $V$ from below by the second",
            "ceiling": f"bound ${self._energies[1]}$ by the last",
        }
        ending = f"For the bound, {', then '.join(steps[claim] for claim in claims if claim in steps)}."
        if proof.lag is not None:
            ending = r"By the first two, $\max(V, W)$ shrinks as $V$ does." + " The last two bound it at the start." * (
                "outset" in claims
            )
        return (
            f"Every term on the right is non-negative{inside * bool(varying)}. "
            rf"{ending}\hfill$\square$"
        )


def _hatted(name: str) -> str:
    return r"$\hat L$" if name == "L" else rf"\hat\{name}"


def _named(form: str, forms: list[str]) -> str:
    name = f"R_{{{len(forms) + 1}}}"
    forms.append(f"{name} = {form}")
    return name


def _put(mixture: Vector, vectors: Sequence[Vector]) -> Vector:
    """For stand-ins that are numbered by their offsets."""
    return combination((c, vectors[name.offset or 0]) for name, c in mixture.items() if isinstance(name, Variable))


def _has_q(inequality: Scalar) -> bool:
    return any(Q in vector for vector in (*inequality.vectors, *(query.position for query in inequality.queries)))
