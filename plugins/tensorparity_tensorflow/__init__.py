"""The specs on TensorFlow and Keras."""
