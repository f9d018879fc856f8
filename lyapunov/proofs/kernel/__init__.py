"""All that a referee has to trust, apart from the inequalities of the class. It has no solver and no floats.

Read it in this order: `coefficients`, `domain`, `forms`, `queries`, `statement`, `claims`, `verifier`.
"""
