"""Theorems of Hadjisavvas, Lara, Marcavillaca and Vuong (arXiv 2506.15632), with our constants, and the r/t theorem."""
