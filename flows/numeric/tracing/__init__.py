"""Users' functions as data for compiled code, keyed on what they compute now."""
