"""Backend processes: starting, calling and ending them."""
