"""Every workaround for JAX or XLA. Nothing here imports the rest of the library."""
