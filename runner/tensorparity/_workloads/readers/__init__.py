"""Reading what users bring: arrays, texts and checkpoints. Whatever is wrong raises UsageError."""
