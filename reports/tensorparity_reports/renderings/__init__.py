"""Results laid out for people and for CI systems."""
