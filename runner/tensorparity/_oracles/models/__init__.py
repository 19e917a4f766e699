"""A source model as an oracle: its answer, its noise and its padding."""
