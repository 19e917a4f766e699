"""What there is to ask: the suite, a user's own arrays, or their checkpoint."""
