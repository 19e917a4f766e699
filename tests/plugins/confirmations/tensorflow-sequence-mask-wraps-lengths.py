import tensorflow as tf

lengths = tf.constant([2**32 + 1], tf.int64)

assert tf.sequence_mask(lengths, 4).numpy().tolist() == [[True, False, False, False]]
assert tf.sequence_mask(lengths, tf.constant(4, tf.int64)).numpy().all()
