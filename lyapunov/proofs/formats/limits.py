"""What a proof file may hold. Exact arithmetic can make a few lines cost hours, so the work is estimated first."""

import math
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from operator import add, mul

from flint import fmpq

from ..kernel.claims import Moment
from ..kernel.coefficients import ONE, POLYNOMIALS, TIME, ZERO, Coefficient, Ratio, parts, quotient, unknown
from ..kernel.forms import Atom, Scalar, coefficients_of
from ..kernel.statement import InvalidProof, Proof, System

MAX_BYTES = 2_000_000
MAX_DIGITS = 600
MAX_DENOMINATOR_DIGITS = 2000
MAX_DEGREE = 64  # in each unknown
MAX_MONOMIALS = 500  # in a polynomial
MAX_SUMMANDS = 100  # in a vector
MAX_NAMED_POINTS = 60
MAX_USES = 2000  # in a claim
MAX_SQUARES = 200  # blocks, in a claim
MAX_MATRIX = 100  # rows

MAX_CLASS_MONOMIALS = 50  # in a polynomial of the class, which SymPy has to handle
MAX_CLASS_TERMS = 5000  # in all of those
MAX_QUERIES = 80
MAX_DENOMINATOR_BOX = 20_000
MAX_SIGN_WORK = 500_000
MAX_EXPANSION_WORK = 10**9
MAX_ELIMINATION_WORK = 10**10

_NUMBER_COST = 1000  # of one operation on small numbers, in products of machine words


def refuse_unrelated_fractions(text: str) -> None:
    """Exact arithmetic slows with the common denominator, which a small file can make enormous."""
    common, limit = 1, 10**MAX_DENOMINATOR_DIGITS
    for digits in set(re.findall(f"/([0-9]{{1,{MAX_DIGITS}}})", text)):
        if (common := math.lcm(common, int(digits) or 1)) > limit:
            raise InvalidProof(f"the fractions have a common denominator of more than {MAX_DENOMINATOR_DIGITS} digits")


def refuse_large_class(inequalities: Iterable[Scalar], constants: Iterable[Coefficient]) -> None:
    scalars = list(inequalities)
    coefficients = [*constants, *(c for scalar in scalars for c in scalar.coefficients())]
    _limit(max(map(_terms, coefficients), default=0), MAX_CLASS_MONOMIALS, "the length of a coefficient of the class")
    _limit(sum(map(_terms, coefficients)), MAX_CLASS_TERMS, "the length of the class")
    meter = _Meter()
    for scalar in scalars:
        meter.expand([(ONE, scalar)])


def refuse_long_work(system: System, inequalities: Mapping[str, Scalar], proof: Proof) -> None:
    uses = [use for listed in proof.uses.values() for use in listed]
    blocks = [block for listed in proof.squares.values() for block in listed]
    vectors = [*system.update.values(), *(system.start or {}).values()]
    scalars = [proof.energy, proof.summand, proof.measure, proof.initial, *inequalities.values()]
    signed = [system.t0, proof.level, *filter(None, (proof.floor, proof.ceiling, proof.lag)), *coefficients_of(vectors)]
    signed += [end for span in system.parameters for end in (span.low, span.high) if end is not None]
    signed += [c for scalar in scalars for c in set(scalar.coefficients())]
    signed += [c for use in uses for c in set(coefficients_of([use.p, use.q or {}]))]
    weights = [*(use.weight for use in uses), *(block.weight for block in blocks)]
    _limit(_sign_work(system, signed, weights), MAX_SIGN_WORK, "the work of testing signs")

    written = [*signed, *weights, *(c for block in blocks for c in coefficients_of(block.vectors))]
    _refuse_unrelated_denominators(written)
    meter = _Meter()
    meter.charge(_size_of(c for scalar in scalars for c in scalar.coefficients()) * _size_of(coefficients_of(vectors)))
    moment = Moment(system)
    for name, claim in moment.claims(proof).items():
        terms: list[tuple[Coefficient, Scalar]] = [(ONE, claim)]
        for use in proof.uses.get(name, ()):
            own = _size_of(inequalities[use.inequality].coefficients())
            meter.charge(own * (_NUMBER_COST + _size_of(coefficients_of([use.p, use.q or {}, *vectors]))))
            terms.append((-use.weight, moment.instance(use, inequalities)))
            _limit(len(moment.queries.known), MAX_QUERIES, "the number of points")
        for block in proof.squares.get(name, ()):
            meter.charge(len(block.vectors) * _size_of(coefficients_of(block.vectors)) * _NUMBER_COST)
            terms.append((-ONE, moment.expand_squares(*block)))
        _limit(len(moment.queries.known), MAX_QUERIES, "the number of points")
        meter.expand(terms)

    matrices = [[entry for row in block.matrix for entry in row] for block in blocks]
    atoms = len(system.update) + 2 + len(moment.queries.known) * (1 + system.is_flow)
    work = _elimination_work(atoms, [c for c in (*written, *chain(*matrices)) if isinstance(c, fmpq)])
    work += sum(_elimination_work(math.isqrt(len(entries)), entries) for entries in matrices)
    _limit(work, MAX_ELIMINATION_WORK, "the work of testing matrices")


def _limit(size: int, most: int, what: str) -> None:
    if size > most:
        raise InvalidProof(f"{what} is beyond the limit of {most:,} for a proof file; rescale or simplify the problem")


def _terms(c: Coefficient) -> int:
    return max(map(len, parts(c)))


def _degrees(c: Coefficient) -> list[int]:
    top, bottom = parts(c)
    return [int(max(a, b, 0)) for a, b in zip(top.degrees(), bottom.degrees(), strict=True)]


def _box(degrees: Iterable[int]) -> int:
    """The most terms that a polynomial of these degrees can have."""
    return math.prod(degree + 1 for degree in degrees)


def _size(c: Coefficient) -> int:
    """In machine words."""
    numbers = [*c.top.coeffs(), *c.bottom.coeffs()] if isinstance(c, Ratio) else [c]
    return len(numbers) + sum(int(n.height_bits()) for n in numbers) // 64


def _size_of(coefficients: Iterable[Coefficient]) -> int:
    """With the terms that putting k + 1 for k can add."""
    return sum(_size(c) * (1 + _degrees(c)[TIME]) for c in coefficients)


class _Meter:
    """Rehearses the kernel's arithmetic, and pays for each operation before it is done."""

    def __init__(self) -> None:
        self._spent = 0

    def charge(self, work: int) -> None:
        self._spent += work
        _limit(self._spent, MAX_EXPANSION_WORK, "the work of expanding")

    def _do(
        self, operation: Callable[[Coefficient, Coefficient], Coefficient], a: Coefficient, b: Coefficient
    ) -> Coefficient:
        varies = isinstance(a, Ratio) or isinstance(b, Ratio)
        self.charge(_size(a) * _size(b) + _NUMBER_COST * (10 if varies else 1))
        return operation(a, b)

    def expand(self, terms: Iterable[tuple[Coefficient, Scalar]]) -> None:
        total: dict[Atom | frozenset[Atom], Coefficient] = {}
        for weight, scalar in terms:
            for c, query in scalar.gaps:
                total[query] = self._do(add, total.get(query, ZERO), self._do(mul, weight, c))
            for c, u, v in scalar.products:
                scale = self._do(mul, weight, c)
                for a, first in u.items():
                    scaled = self._do(mul, scale, first)
                    for b, second in v.items():
                        pair = frozenset((a, b))
                        total[pair] = self._do(add, total.get(pair, ZERO), self._do(mul, scaled, second))


def _digits(numbers: Iterable[fmpq]) -> int:
    """Of the largest, over the common denominator."""
    distinct = {(abs(int(c.p)), int(c.q)) for c in numbers}
    common = math.lcm(*{q for _, q in distinct})
    return 1 + max([common, *(p * common // q for p, q in distinct)]).bit_length() * 3 // 10


def _refuse_unrelated_denominators(coefficients: Iterable[Coefficient]) -> None:
    common = POLYNOMIALS.constant(1)
    for c in {c for c in coefficients if isinstance(c, Ratio)}:
        common *= c.bottom / c.bottom.gcd(common)
        _limit(_box(map(int, common.degrees())), MAX_DENOMINATOR_BOX, "the size of the common denominator")
        _limit(max(map(int, common.degrees())), 4 * MAX_DEGREE, "the degree of the common denominator")


def _sign_work(system: System, coefficients: Sequence[Coefficient], weights: Sequence[Coefficient]) -> int:
    """The terms that the sign tests look at. Putting in a range raises the degrees in the unknowns of its ends."""
    ranges = system.domain("from the start").ranges
    for span in ranges.values():
        _limit(max(_terms(span.low), _terms(span.high or span.low)), MAX_CLASS_MONOMIALS, "the length of a range's end")
    raised = {index: _degrees(span.inside(unknown(index))) for index, span in ranges.items()}
    cells = math.prod(1 + len(span.closed_ends) for span in ranges.values())

    def size(c: Coefficient, tested: Coefficient) -> int:
        degrees = _degrees(c)
        for index in reversed(raised):
            degrees[:index] = [
                d + degrees[index] * more for d, more in zip(degrees[:index], raised[index], strict=False)
            ]
        # Pólya's test can take many rounds, each of which is costly in several unknowns.
        return (1000 if sum(map(bool, _degrees(tested))) > 1 else 100) + _box(degrees)

    varying = (c for c in (*coefficients, *weights) if isinstance(c, Ratio))
    work = sum(size(c, quotient(c.bottom)) * (1 if c.bottom.is_one() else cells) for c in varying)
    return work + sum(size(c, c) for c in weights if isinstance(c, Ratio))


def _elimination_work(rows: int, numbers: Sequence[fmpq]) -> int:
    """About rows³ operations, on numbers that grow to rows times their length."""
    return int(rows**3 * (rows * _digits(numbers)) ** 1.5)
