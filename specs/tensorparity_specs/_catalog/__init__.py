"""The built-in specs, registered through the same hook as anyone else's."""

import pluggy

from tensorparity_specs._catalog.bert import bert, bert_tokenize, gelu, layer_norm
from tensorparity_specs._catalog.decoder import causal_attention, rms_norm, rope
from tensorparity_specs._catalog.gru import gru, gru_cell, lstm
from tensorparity_specs._catalog.masking import attention, equality, lambada_logits, sequence_mask
from tensorparity_specs._catalog.packing import apply_packing, mlperf_batch, pack_sequences, pad_to_max, rnn_sequence
from tensorparity_specs._catalog.vision import (
    avg_pool2d,
    batch_norm,
    conv2d,
    conv_transpose2d,
    group_norm,
    max_pool2d,
    resize,
)
from tensorparity_specs._spec import Spec


@pluggy.HookimplMarker("tensorparity")
def tensorparity_specs() -> list[Spec]:
    return [
        rnn_sequence.PACK,
        rnn_sequence.UNPACK,
        pad_to_max.SPEC,
        pack_sequences.SPEC,
        apply_packing.SPEC,
        mlperf_batch.SPEC,
        sequence_mask.SPEC,
        equality.EQUAL,
        equality.NOT_EQUAL,
        equality.EQUAL_COUNT,
        lambada_logits.SPEC,
        attention.SPEC,
        gru_cell.SPEC,
        gru.SPEC,
        lstm.SPEC,
        gelu.SPEC,
        layer_norm.SPEC,
        bert.SPEC,
        bert_tokenize.SPEC,
        rms_norm.SPEC,
        rope.SPEC,
        causal_attention.SPEC,
        conv2d.SPEC,
        conv_transpose2d.SPEC,
        max_pool2d.SPEC,
        avg_pool2d.SPEC,
        batch_norm.SPEC,
        group_norm.SPEC,
        resize.SPEC,
    ]
