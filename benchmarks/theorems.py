"""Proofs for all time and for all parameters. No peer finds these, so most rows give our time alone."""

import time
from collections.abc import Iterator

import discretize
import lyapunov
from discretize import k
from tests.proofs import proof_references as known

from . import proofs_peer as peer
from .harness import Row, once, side_by_side

HORIZON = 80
GROUPS = {
    "for all time": known.FOR_ALL_TIME,
    "for all parameters": known.FOR_ALL_PARAMETERS,
    "sharp factors": known.SHARP,
}


def _row(group: str, name: str) -> Row:
    """The first call for each question, up to the short proof that `save` and `latex` give."""
    start = time.perf_counter()
    verified, certificate = once(lambda: known.ask(name))
    if not certificate.verify():
        raise SystemExit(f"{name} is {certificate.status}")
    note = f"certified after {verified:.2f} s"
    return Row("certify", name, "", (time.perf_counter() - start, None), note=note, group=group)


def _nesterov(label: str, *, shortened: bool) -> Row:
    def ours() -> None:
        method = discretize.nesterov(1, (k - 1) / (k + 2))
        certificate = lyapunov.certify(method, lyapunov.Convex(1))
        assert certificate.exponent == 2 and (not shortened or certificate.verify())

    times = side_by_side(ours, lambda: peer.nesterov_constant(HORIZON), budget=10)
    note = f"we prove it for all k; the peer solves for k = {HORIZON} alone, in floats"
    return Row("certify", label, "AutoLyap", (times[0], times[1]), note=note, group=label)


def rows() -> Iterator[Row]:
    for group, questions in GROUPS.items():
        yield from (_row(group, name) for name in questions)
    yield _nesterov("Nesterov's 1/k², no hint", shortened=False)
    yield _nesterov("Nesterov's 1/k², no hint, with its short proof", shortened=True)
