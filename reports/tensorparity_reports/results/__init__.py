"""What a run leaves behind, and what follows from it: the verdict, findings, merges and diffs."""
