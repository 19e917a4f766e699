"""The interpreter that each backend runs in."""
