"""The parts of `check`: the minimiser, the energy along a trajectory, and the class on the visited points."""
