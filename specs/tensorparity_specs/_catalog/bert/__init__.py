"""BERT, its parts and its tokenizer."""
