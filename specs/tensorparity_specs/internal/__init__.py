"""How the runner evaluates specs. It is not public, and changes with the runner."""
