"""A backend is one function per spec. NumPy needs none of the optional names, so it has no bfloat16 or gradients."""

from .batching import mlperf_batch
from .bert import bert, gelu, layer_norm
from .decoder import causal_attention, rms_norm, rope
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pack_sequences, pad_to_max, unpack_rnn_sequence
from .recurrent import gru, gru_cell, lstm
from .vision import avg_pool2d, batch_norm, conv2d, conv_transpose2d, group_norm, max_pool2d, resize

# The specs that are one op of the framework. The report shows the others as composed.
NATIVE_OPS = {"equal": "numpy.equal", "not_equal": "numpy.not_equal"}
