"""The specs on PaddlePaddle. Its two backends, fused.py and cells.py, differ only in the GRU layer."""
