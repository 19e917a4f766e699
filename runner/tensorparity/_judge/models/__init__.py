"""What judging a whole model adds: pairing its outputs, and the differences that are excused."""
