"""Our own error for forward mode, in front of a `jax.custom_vjp`. JAX's error names no remedy, and has no hook.

An operation that changes nothing passes its tangents through a second one. Reverse mode transposes that away, and
forward mode has to run it, which raises.
"""

from collections.abc import Sequence
from typing import NoReturn

import jax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

Arrays = Sequence[jax.Array]

_values, _tangent = Primitive("reverse_only"), Primitive("reverse_only_tangent")


def reverse_only(arrays: Arrays, message: str) -> list[jax.Array]:
    """The arrays as they are. Differentiating them in forward mode raises `TypeError(message)`."""
    return _values.bind(*arrays, message=message)


def _differentiated(arrays: Arrays, tangents: Arrays, message: str) -> tuple[Arrays, Arrays]:
    slopes = [v if isinstance(v, ad.Zero) else _tangent.bind(v, message=message) for v in tangents]
    return reverse_only(arrays, message), slopes  # still guarded, against forward mode over reverse


def _refuse(*_: object, message: str) -> NoReturn:
    raise TypeError(message)


_values.multiple_results = True
_values.def_impl(lambda *arrays, message: arrays)
_values.def_abstract_eval(lambda *types, message: types)
mlir.register_lowering(_values, lambda context, *arrays, message: arrays)
batching.primitive_batchers[_values] = lambda arrays, axes, message: (reverse_only(arrays, message), axes)
ad.primitive_jvps[_values] = _differentiated

_tangent.def_impl(_refuse)
_tangent.def_abstract_eval(lambda tangent, message: tangent)
mlir.register_lowering(_tangent, _refuse)
batching.primitive_batchers[_tangent] = _refuse
ad.primitive_jvps[_tangent] = _refuse
ad.primitive_transposes[_tangent] = lambda weight, tangent, message: [weight]
