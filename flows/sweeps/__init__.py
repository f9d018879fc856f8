"""A simulation or a run for every point of a grid."""
