"""Members of a class on which a claim fails. Each witness is checked in exact arithmetic."""
