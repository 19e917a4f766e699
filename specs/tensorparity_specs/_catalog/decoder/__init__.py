"""The parts of decoder language models."""
