"""From a stored failure to a small one that anyone can run."""
