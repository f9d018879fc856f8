"""Every workaround for JAX or XLA, and every use of a private interface. Nothing here imports the rest of the library.

`kernels` is for JAX 0.10.2 alone, and `compiling` holds its guard. The rest serves every release that pyproject.toml
allows: its upper bounds on JAX, Equinox and diffrax are the guard.
"""
