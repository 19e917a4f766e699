"""A backend is one function per spec. NumPy needs none of the optional names, so it has no bfloat16 or gradients."""

from .batching import mlperf_batch
from .bert import bert, gelu, layer_norm
from .decoder import causal_attention, rms_norm, rope
from .masking import attention, equal, equal_count, lambada_logits, not_equal, sequence_mask
from .packing import apply_packing, pack_rnn_sequence, pack_sequences, pad_to_max, unpack_rnn_sequence
from .recurrent import gru, gru_cell, lstm
from .vision import avg_pool2d, batch_norm, conv2d, conv_transpose2d, group_norm, max_pool2d, resize

__all__ = [
    "apply_packing", "attention", "avg_pool2d", "batch_norm", "bert", "causal_attention", "conv2d", "conv_transpose2d",
    "equal", "equal_count", "gelu", "group_norm", "gru", "gru_cell", "lambada_logits", "layer_norm", "lstm",
    "max_pool2d", "mlperf_batch", "not_equal", "pack_rnn_sequence", "pack_sequences", "pad_to_max", "resize",
    "rms_norm", "rope", "sequence_mask", "unpack_rnn_sequence",
]  # fmt: skip

# The specs that are one op of the framework. The report shows the others as composed.
NATIVE_OPS = {"equal": "numpy.equal", "not_equal": "numpy.not_equal"}
