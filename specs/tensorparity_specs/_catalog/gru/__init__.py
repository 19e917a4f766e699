"""The GRU, as one step and as a layer."""
