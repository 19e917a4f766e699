"""From what the user asked for to the backends and cases of a run."""
