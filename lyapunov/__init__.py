"""Lyapunov energies: check one along a run, or prove one on a whole function class."""

from typing import TYPE_CHECKING

from flows.language.exports import lazy_exports

if TYPE_CHECKING:
    from .assertion import assert_contracts
    from .checks.checking import check
    from .checks.energies import State
    from .checks.report import Report
    from .classes import (
        Convex,
        FunctionClass,
        PolyakLojasiewicz,
        QuasarConvex,
        StronglyConvex,
        StronglyQuasiconvex,
        p,
        q,
    )
    from .energy import Energy
    from .proofs.certificate import Certificate
    from .proofs.certifying import certify, load
    from .proofs.counterexample import Counterexample
    from .proofs.regions import Region, region
    from .proofs.tuning import Tuned, tune
    from .proofs.verifier import InvalidProof
    from .published.theorems import Theorem, theorem
else:
    __getattr__, __dir__, __all__ = lazy_exports(__name__)
