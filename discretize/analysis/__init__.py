"""What a recurrence does, found symbolically: its order, its modified flow and its stability on quadratics."""
