"""Every spec in plain NumPy, computed in the dtype of the case. The example to read before writing a backend."""
