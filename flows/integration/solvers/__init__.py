"""What takes a single step: our two solvers, or one from diffrax."""
