"""Recurrent layers: the GRU, as one step and as a layer, and the LSTM."""
