"""Running a real checkpoint: one batch at a time, on every backend, against one reference."""
