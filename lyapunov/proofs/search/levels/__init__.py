"""The best factor or rate of an energy with constant coefficients, by a sequence of small dense programs."""
