"""What we take from `equinox.internal`, because JAX has no counterpart."""

from equinox.internal import unvmap_any, while_loop

# `while_loop` can be differentiated in reverse although its length is unknown. `unvmap_any` gives one flag for a whole
# batch, so that a `cond` on it stays a branch under `vmap`.
__all__ = ["unvmap_any", "while_loop"]
