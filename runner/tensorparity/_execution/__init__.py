"""Takes a workload's cases to its backends: planning, scheduling, the journal and resuming."""
