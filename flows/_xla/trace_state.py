"""Whether a JAX transformation is under way, which JAX offers no direct way to ask."""

import jax
from jax.extend.core import get_opaque_trace_state

with jax.core.eval_context():
    _TOP_LEVEL = get_opaque_trace_state()


def is_eager() -> bool:
    """Whether we were called from plain Python, outside jit, vmap and grad."""
    return bool(get_opaque_trace_state() == _TOP_LEVEL)
