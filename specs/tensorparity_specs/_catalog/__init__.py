"""The built-in specs, registered through the same hook as anyone else's."""

import pluggy

from tensorparity_specs._catalog.bert import bert, bert_tokenize, gelu, layer_norm
from tensorparity_specs._catalog.gru import gru, gru_cell
from tensorparity_specs._catalog.masking import attention, equality, lambada_logits, sequence_mask
from tensorparity_specs._catalog.packing import apply_packing, mlperf_batch, pack_sequences, pad_to_max, rnn_sequence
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
        gelu.SPEC,
        layer_norm.SPEC,
        bert.SPEC,
        bert_tokenize.SPEC,
    ]
