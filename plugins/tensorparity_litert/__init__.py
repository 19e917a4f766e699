"""LiteRT's .tflite files, on the CPU."""
