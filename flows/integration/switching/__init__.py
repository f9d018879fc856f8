"""The moments that steps land on: where a coefficient jumps or has a kink, and where a path settles."""
