"""Finding proofs with a floating-point solver. Whatever is found here goes to the verifier."""
