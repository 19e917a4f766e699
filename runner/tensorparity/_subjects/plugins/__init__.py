"""Finding backends and specs through pluggy."""
