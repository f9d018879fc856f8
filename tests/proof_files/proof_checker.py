"""A second opinion on proof files of version 2, written from docs/proof-format.md with the standard library alone.

Signs are decided exactly. The remainders, which must be constant, are compared at a few random rational points.
It leaves out the limits, most of the grammar's refusals, and whether the theorem is empty.
"""

import hashlib
import itertools
import json
import math
import random
import re
from fractions import Fraction
from functools import cache

ONE = {(): Fraction(1)}  # a polynomial maps each monomial, a sorted tuple of unknowns, to its coefficient
STAR = {"x_star": 1}


class Rejected(Exception):
    pass


def need(condition):
    if not condition:
        raise Rejected


def combine(terms):
    total = {}
    for weight, entries in terms:
        for key, c in entries.items():
            total[key] = total.get(key, 0) + weight * c
    return {key: c for key, c in total.items() if c}


def times(a, b):
    return combine((c, {tuple(sorted(m + n)): d for n, d in b.items()}) for m, c in a.items())


def polynomial(text):
    terms = []
    for sign, monomial in re.findall(r"([+-]?)((?:(?<![\w.])[\d.]+e-|[^+-])+)", text):
        size, unknowns = Fraction(sign + "1"), []
        for base, power in re.findall(r"([^*]+)(?:\*\*(\d+))?", monomial):
            size *= Fraction(base) if base[0].isdigit() else 1
            unknowns += [] if base[0].isdigit() else [base] * int(power or 1)
        terms.append((size, {tuple(sorted(unknowns)): 1}))
    return combine(terms)


@cache
def quotient(text):
    sign, top, bottom = re.fullmatch(r"(-?)\(?([^()]+)\)?(?:/\((.+)\))?", text).groups("1")
    return combine([(-1 if sign else 1, polynomial(top))]), polynomial(bottom)


def minus(a, b):
    return combine([(1, times(a[0], b[1])), (-1, times(b[0], a[1]))]), times(a[1], b[1])


def at(p, values):
    return sum((c * math.prod(values[u] for u in m) for m, c in p.items()), Fraction())


def value(text, values):
    top, bottom = quotient(text)
    return at(top, values) / at(bottom, values)


def slope(text, values):
    top, bottom = quotient(text)
    d_top, d_bottom = (at({m: c * m.count("t") for m, c in p.items()}, values) / values["t"] for p in (top, bottom))
    return (d_top - value(text, values) * d_bottom) / at(bottom, values)


def polya(p):
    for _ in range(65):
        signs = {1 if c > 0 else -1 for c in p.values()}
        if len(signs) < 2 or len(p) > 20_000:
            return sum(signs)
        for u in {u for m in p for u in m}:
            p = times(p, {(): 1, (u,): 1})
    return 0


def sign(p, cell):
    if not cell:
        return polya(p)
    *earlier, (u, (top, bottom)) = cell
    degree, cleared, scale = max((m.count(u) for m in p), default=0), {}, ONE
    for power in range(degree, -1, -1):
        part = {tuple(v for v in m if v != u): c for m, c in p.items() if m.count(u) == power}
        cleared, scale = combine([(1, times(cleared, top)), (1, times(part, scale))]), times(scale, bottom)
    return sign(cleared, earlier) * (sign(bottom, earlier) ** degree if degree else 1)


class Domain:
    def __init__(self, ranges):
        self.unknowns, choices = {span[2] for span in ranges}, []
        for low, has_low, u, has_high, high in ranges:
            (a, b), own = quotient(low), {(u,): 1}
            if high == "inf":
                inside = combine([(1, a), (1, times(b, own))]), b
            else:
                c, d = quotient(high)
                inside = combine([(1, times(a, d)), (1, times(times(c, b), own))]), times(times(b, d), ONE | own)
            ends = [quotient(end) for end, closed in ((low, has_low), (high, has_high)) if closed]
            choices.append([(u, place) for place in (inside, *ends)])
        self.cells = list(itertools.product(*choices))

    def defined(self, c):
        return all(set(m) <= self.unknowns for p in c for m in p) and all(sign(c[1], cell) for cell in self.cells)

    def positive(self, c, cells=1):
        return all(sign(c[0], cell) * sign(c[1], cell) > 0 for cell in self.cells[:cells])

    def nonnegative(self, c):
        return not c[0] or (self.defined(c) and self.positive(c))


def vector_terms(text):
    """Each coefficient with its call, if any, and its name."""
    pieces = [] if text == "0" else text.replace(" - ", " + -").split(" + ")
    found = (re.fullmatch(r"(-?)(?:(.+)\*)?(?:(grad|turn)_f\((.+)\)|(.+))", piece).groups() for piece in pieces)
    return [(sign + (c or "1"), call, point or name) for sign, c, call, point, name in found]


def scalar_terms(lines):
    """Each coefficient with the point of a gap, or with two vectors."""
    pattern = r"(.+?)\*(?:gap_f\((.+)\)|dot\((.+), (.+)\)|norm\((.+)\)\*\*2)"
    found = (re.fullmatch(pattern, line).groups() for line in lines)
    return [(c, point, u or both, v or both) for c, point, u, v, both in found]


def definitions(lines):
    return dict(re.split(" <- |' = | = ", line) for line in lines)


def mentioned(points, vectors, names=()):
    """The listed points behind some vectors and names."""
    found, waiting = [], [*names, *(name for v in vectors for _, call, name in vector_terms(v) if call)]
    while waiting:
        if (name := waiting.pop()) in points and name not in found:
            found.append(name)
            waiting += [name for _, call, name in vector_terms(points[name]) if call]
    return found


def need_defined(domain, points, scalar=(), vectors=(), names=()):
    terms = scalar_terms(scalar)
    vectors = [*vectors, *(v for _, point, *pair in terms if not point for v in pair)]
    vectors += [points[name] for name in mentioned(points, vectors, [*names, *(term[1] for term in terms)])]
    written = {term[0] for term in (*terms, *(term for v in vectors for term in vector_terms(v)))}
    need(all(domain.defined(quotient(c)) for c in written))


def dot(u, v):
    return combine((c * d, {tuple(sorted((a, b))): 1}) for a, c in u.items() for b, d in v.items())


class Reading:
    """Formulas, for given unknowns and variables. A scalar maps pairs of atoms, and gaps, to numbers."""

    def __init__(self, asked, values, variables, points, settled=()):
        self.asked, self.values, self.variables, self.points = asked, values, variables | {"x_star": STAR}, points
        self.index = {name: i for i, name in enumerate(settled)}
        self.entered = set()

    def position(self, name):
        return self.vector(self.points[name]) if name in self.points else self.variables[name]

    def atom(self, call, name):
        if name not in self.index:
            need(name not in self.entered)
            self.entered.add(name)
            position = self.position(name)
            if position != STAR and position not in self.asked:
                self.asked.append(position)
            self.index[name] = None if position == STAR else self.asked.index(position)
        return {} if self.index[name] is None else {f"{call} {self.index[name]}": 1}

    def vector(self, text, turns=False):
        terms = vector_terms(text)
        need(turns or all(call != "turn" for _, call, _ in terms))
        return combine((value(c, self.values), self.atom(f, n) if f else self.variables[n]) for c, f, n in terms)

    def scalar(self, lines):
        return combine(
            (value(c, self.values), self.atom("gap", point) if point else dot(self.vector(u), self.vector(v)))
            for c, point, u, v in scalar_terms(lines)
        )

    def speed(self, text, update):
        terms = []
        for c, call, name in vector_terms(text):
            terms.append((slope(c, self.values), self.atom(call, name) if call else self.variables[name]))
            terms.append((value(c, self.values), self.atom("turn", name) if call else update.get(name, {})))
        return combine(terms)

    def derivative(self, lines, update):
        terms = []
        for line, (c, point, u, v) in zip(lines, scalar_terms(lines), strict=True):
            terms.append((slope(c, self.values), self.scalar(["1" + line[len(c) :]])))
            pairs = [(f"grad_f({point})", self.points.get(point, point))] if point else [(u, v), (v, u)]
            terms += [(value(c, self.values), dot(self.vector(a), self.speed(b, update))) for a, b in pairs]
        return combine(terms)


def limit(inequality, values, p, speed, gap, gradient, turn):
    need(not inequality["points"])

    def nearby(e, speed):
        q = combine([(1, p), (e, speed)])
        later = combine([(1, gap), (e, dot(combine([(1, gradient), (Fraction(e, 2), turn)]), speed))])
        atoms = {"grad": {"p": gradient, "q": combine([(1, gradient), (e, turn)])}, "gap": {"p": gap, "q": later}}
        reading = Reading([], values, {"p": p, "q": q}, {})
        reading.atom = lambda call, name: atoms[call][name]
        return reading.scalar(inequality["terms"])

    before, now, after = (nearby(e, {"any speed": 1}) for e in (-1, 0, 1))
    need(not now and before == after != {})
    return nearby(1, speed)


def semidefinite(rows):
    while rows:
        (pivot, *first), *others = rows
        if pivot < 0 or (pivot == 0 and any(first)):
            return False
        rows = [[c - row[0] * d / (pivot or 1) for c, d in zip(row[1:], first, strict=True)] for row in others]
    return True


def built_in(name, constants, values, asked):
    """Each inequality of the class, by its label."""
    c = {key: None if text == "inf" else value(text, values) for key, text in constants.items()}
    read = Reading(asked, values, {"p": {"p": 1}, "q": {"q": 1}}, {})
    e, d, g = read.vector("p - x_star"), read.vector("p - q"), read.vector("grad_f(p)")
    delta, F, L = read.vector("grad_f(p) - grad_f(q)"), read.scalar(["1*gap_f(p)"]), c["L"]
    B = read.scalar(["1*gap_f(p)", "-1*gap_f(q)", "-1*dot(grad_f(q), p - q)"])
    m = {"StronglyConvex": c.get("mu"), "Convex": Fraction()}.get(name, L and -L)
    found = {"minimum": [(1, F)]}
    if name in ("StronglyConvex", "Convex"):
        found["convexity" if L else "curvature"] = [(1, B), (-m / 2, dot(d, d))]
    if L:
        mixed = combine([(1, delta), (-m, d)])
        found["curvature"] = [(1 - m / L, B), ((m / L - 1) * m / 2, dot(d, d)), (-1 / (2 * L), dot(mixed, mixed))]
        found["descent"] = [(1, F), (-1 / (2 * L), dot(g, g))]
        if m != L:
            found["descent lemma"] = [(L / 2, dot(d, d)), (-1, B)]
        if abs(m) != L:
            found["cocoercivity"] = [
                (1, dot(delta, d)),
                (-m * L / (m + L), dot(d, d)),
                (-1 / (m + L), dot(delta, delta)),
            ]
    if name == "PolyakLojasiewicz":
        found["Polyak-Lojasiewicz"] = [(1, dot(g, g)), (-2 * c["mu"], F)]
    elif name == "QuasarConvex":
        found["quasar-convexity"] = [(1, dot(g, e)), (-c["kappa"], F), (-c["kappa"] * c["mu"] / 2, dot(e, e))]
    elif name == "StronglyQuasiconvex":
        gamma, kappa = c["gamma"], c.get("kappa")
        found |= {"secant": [(1, dot(g, e)), (-gamma / 2, dot(e, e))], "growth": [(1, F), (-gamma / 4, dot(e, e))]}
        if L:
            found["gradient dominance"] = [(1, dot(g, g)), (-(gamma**2) / (2 * L), F)]
            if kappa is None or not any("(" in text for text in constants.values()):
                kappa = max(kappa or 0, gamma / L)
        if kappa:
            found["assumption (23)"] = [(1, dot(g, e)), (-kappa, F)]
    else:
        need(name in ("StronglyConvex", "Convex", "Smooth"))
    return {label: combine(terms) for label, terms in found.items()}


class File:
    def __init__(self, content):
        self.is_flow = "flow" in content
        system = content["flow" if self.is_flow else "method"]
        self.time, self.t0 = ("t", system["t0"]) if self.is_flow else ("k", "0")
        self.ranges = [re.fullmatch(r"(\S+) <(=?) (\S+) <(=?) (\S+)", line).groups() for line in content["for all"]]
        self.update, self.start = definitions(system["update"]), definitions(system["start"] or [])
        self.points, self.energy, self.claims = definitions(content["points"]), content["energy"], content["claims"]
        self.members = content["oracles"]["f"]
        self.stated = {key: entry for claim in self.claims.values() for key, entry in claim.items()}
        self.level = ("-" + self.stated["rate"]).replace("--", "") if self.is_flow else self.stated["factor"]

    def check_signs(self):
        stated, points = self.stated, self.points
        ranges = [*self.ranges, (self.t0, "=", self.time, "", "inf")]
        for i, (low, _, name, _, high) in enumerate(ranges):
            before = Domain(ranges[:i])
            need(name not in before.unknowns and before.defined(quotient(low)))
            need(
                high == "inf"
                or (before.defined(quotient(high)) and before.positive(minus(quotient(high), quotient(low))))
            )
        fixed, always = Domain(self.ranges), Domain(ranges)
        moving = Domain([*self.ranges, (self.t0, "", "t", "", "inf")]) if self.is_flow else always
        need_defined(moving, points, stated["summand"], self.update.values())
        need_defined(always if "lag" in stated else moving, points, stated.get("measure", ()))
        need_defined(always, points, self.energy)
        need_defined(fixed, points, stated.get("initial", ()), self.start.values())
        for inequality in self.members["inequalities"].values():
            need_defined(fixed, definitions(inequality["points"]), inequality["terms"])
        level, lowest = quotient(self.level), quotient(stated.get("lag", self.level))
        slack = minus(quotient("0" if self.is_flow else "1"), level)
        need(fixed.nonnegative(slack) and fixed.nonnegative(minus(level, lowest)))
        need(self.is_flow or fixed.nonnegative(lowest))
        need(not stated["summand"] or not (slack[0] or "lag" in stated))
        need(all(fixed.defined(quotient(stated.get(key, "1"))) for key in ("floor", "ceiling")))
        need(fixed.positive(quotient(stated.get("floor", "1")), cells=None))
        need(("outset" in self.claims) == ("lag" in stated and "ceiling" in stated))
        need(self.start or "ceiling" not in stated)
        for name, claim in self.claims.items():
            domain = moving if name in ("decrease", "floor") else fixed
            for use in claim["uses"]:
                need(use["oracle"] == "f" and domain.nonnegative(quotient(use["weight"])))
                need_defined(domain, points, names=(use["p"], use["q"]))
            need(all(domain.positive(quotient(block["weight"])) for block in claim["squares"]))

    def check_class(self, values):
        asked, name = [], self.members["name"]
        own = name and built_in(name, self.members["constants"], values, asked)
        for label, inequality in self.members["inequalities"].items():
            reading = Reading(asked, values, {"p": {"p": 1}, "q": {"q": 1}}, definitions(inequality["points"]))
            listed = reading.scalar(inequality["terms"])
            need(name is None or own[label] == listed)

    def remainders(self, values):
        stated, points, x0 = self.stated, self.points, {"x0": {"x0": 1}}
        state = {name: {name: 1} for name in self.update} | x0
        stepped = [] if self.is_flow else mentioned(points, self.update.values())
        asked = [None] * len(stepped)
        during = Reading(asked, values, state, points, stepped)
        for i, name in enumerate(stepped):
            asked[i] = during.position(name)
        update = {name: during.vector(text) for name, text in self.update.items()}
        now, given = Reading(asked, values, state, points), Reading(asked, values, x0, points)
        after = Reading(asked, values | {self.time: values[self.time] + 1}, update | x0, points)
        start = {name: given.vector(text) for name, text in self.start.items()}
        first = Reading(asked, values | {self.time: value(self.t0, values)}, start | x0, points)

        def advanced(lines):
            return now.derivative(lines, update) if self.is_flow else after.scalar(lines)

        V, level = now.scalar(self.energy), value(self.level, values)
        floor, ceiling, lag = (value(stated.get(key, "0"), values) for key in ("floor", "ceiling", "lag"))
        measure, allowed = stated.get("measure", []), (ceiling, given.scalar(stated.get("initial", [])))
        for name, claim in self.claims.items():
            if name == "decrease":
                terms = [(level, V), (-1, now.scalar(stated["summand"])), (-1, advanced(self.energy))]
            elif name == "floor" and "lag" in stated:
                terms = [(lag * floor, now.scalar(measure)), (level - lag, V), (-floor, advanced(measure))]
            elif name == "floor":
                terms = [(1, V), (-floor, now.scalar(measure))]
            else:
                terms = [
                    allowed,
                    (-1, first.scalar(self.energy)) if name == "ceiling" else (-floor, first.scalar(measure)),
                ]
            terms += [(-value(use["weight"], values), self.used(use, during, update)) for use in claim["uses"]]
            for block in claim["squares"]:
                vectors = [during.vector(text, turns=True) for text in block["vectors"]]
                rows = [list(map(Fraction, row.split(" "))) for row in block["matrix"]]
                need(rows == [list(column) for column in zip(*rows, strict=True)] and semidefinite(rows))
                images = [combine(zip(row, vectors, strict=True)) for row in rows]
                terms += [(-value(block["weight"], values), dot(*pair)) for pair in zip(vectors, images, strict=True)]
            yield combine(terms)

    def used(self, use, during, update):
        inequality, p = self.members["inequalities"][use["inequality"]], during.position(use["p"])
        if use["q"] is not None:
            pair = {"p": p, "q": during.position(use["q"])}
            return Reading(during.asked, during.values, pair, definitions(inequality["points"])).scalar(
                inequality["terms"]
            )
        need(self.is_flow and p != STAR)
        speed = during.speed(self.points.get(use["p"], use["p"]), update)
        return limit(inequality, during.values, p, speed, *(during.atom(f, use["p"]) for f in ("gap", "grad", "turn")))


def check(content):
    body = {key: entry for key, entry in content.items() if key not in ("format", "version", "sha256")}
    need((content["format"], content["version"]) == ("lyapflow proof", 2))
    need(content["sha256"] == hashlib.sha256(json.dumps(body, sort_keys=True).encode()).hexdigest())
    file, dice, samples = File(body), random.Random(0), []
    file.check_signs()
    for _ in range(3):
        # An identity of rational functions holds outside the ranges too.
        values = {
            u: Fraction(dice.randrange(1, 10**12), 10**9) for u in (*(span[2] for span in file.ranges), file.time)
        }
        file.check_class(values)
        samples.append(list(file.remainders(values)))
    need(samples[0] == samples[1] == samples[2])
    for remainder in samples[0]:
        need(all(c >= 0 for key, c in remainder.items() if isinstance(key, str)))
        atoms = sorted({name for key in remainder if isinstance(key, tuple) for name in key})
        halves = [[Fraction(remainder.get((min(a, b), max(a, b)), 0)) / (1 + (a != b)) for b in atoms] for a in atoms]
        need(semidefinite(halves))


def accepts(content):
    """Whether the parsed JSON is a right proof."""
    try:
        check(content)
    except (Rejected, KeyError, ZeroDivisionError):  # a name that is not defined, or a denominator of 0
        return False
    return True
