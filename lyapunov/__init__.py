"""Lyapunov energies: check one along a run, or prove one on a whole function class."""

import lazy_loader as _lazy_loader

# Names load on first use, so that symbolic work never imports JAX or matplotlib. `__init__.pyi` lists them.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
