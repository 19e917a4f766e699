"""The search for a cause, which specs and whole models share: suppose a mistake, and see whether the answer follows."""
