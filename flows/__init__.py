"""Optimizers as differential equations: write one, and simulate it on any JAX objective."""

import lazy_loader as _lazy_loader

# Names load on first use, so that symbolic work never imports JAX or matplotlib. `__init__.pyi` lists them.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
