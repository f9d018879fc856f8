# The public names. `__init__.py` loads each on first use, and `as` tells type checkers that it is exported.
from .assertion import assert_contracts as assert_contracts
from .changes import change as change
from .checks.checking import check as check
from .checks.energies import State as State
from .checks.report import Report as Report
from .classes import (
    Convex as Convex,
    FunctionClass as FunctionClass,
    PolyakLojasiewicz as PolyakLojasiewicz,
    QuasarConvex as QuasarConvex,
    StronglyConvex as StronglyConvex,
    StronglyQuasiconvex as StronglyQuasiconvex,
    p as p,
    q as q,
)
from .energy import Energy as Energy
from .proofs.certificate import Certificate as Certificate
from .proofs.certifying import certify as certify, load as load
from .proofs.counterexample import Counterexample as Counterexample
from .proofs.regions import Region as Region, region as region
from .proofs.tuning import Tuned as Tuned, tune as tune
from .proofs.verifier import InvalidProof as InvalidProof
from .published.theorems import Theorem as Theorem, theorem as theorem
