"""An LSTM spec and a backend for it, written against the public names of tensorparity alone."""
