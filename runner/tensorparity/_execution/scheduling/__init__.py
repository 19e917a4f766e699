"""Spreading a run over workers, and collecting what they find."""
