# The public names. `__init__.py` loads each on first use, and `as` tells type checkers that it is exported.
from .assertion import assert_contracts as assert_contracts
from .changes import change as change
from .checks.checking import check as check
from .energy import State as State
from .checks.report import Report as Report
from .classes import (
    Convex as Convex,
    FunctionClass as FunctionClass,
    PolyakLojasiewicz as PolyakLojasiewicz,
    QuasarConvex as QuasarConvex,
    Smooth as Smooth,
    StronglyConvex as StronglyConvex,
    StronglyQuasiconvex as StronglyQuasiconvex,
    p as p,
    q as q,
)
from .energy import Energy as Energy
from .proofs.certificate import Certificate as Certificate
from .proofs.certifying import certify as certify, load as load
from .proofs.kernel.statement import InvalidProof as InvalidProof
from .proofs.refute.counterexample import Counterexample as Counterexample
from .explore.regions import Region as Region, region as region
from .explore.tuning import Tuned as Tuned, tune as tune
from .bounds import C as C, total as total
from .published.theorems import Theorem as Theorem, theorem as theorem
