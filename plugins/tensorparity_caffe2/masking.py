from __future__ import annotations

import numpy as np

from .eager import Blob, cast, fetch, reshape, run, shape


def sequence_mask(lengths: Blob, maxlen: int | None) -> Blob:
    longest = int(fetch(lengths).max(initial=0))  # a shape is an argument, so it has to be on the host
    if longest > np.iinfo(np.int32).max:
        raise NotImplementedError("SequenceMask takes its lengths as int32")
    # The operator masks data rather than returning a mask.
    ones = run("ConstantFill", shape=[shape(lengths)[0], longest if maxlen is None else maxlen], value=1.0)
    return cast(run("SequenceMask", ones, cast(lengths, "int32"), mode="sequence", axis=1, fill_val=0.0), "bool")


def equal(x: Blob, y: Blob) -> Blob:
    return run("EQ", x, y)


def not_equal(x: Blob, y: Blob) -> Blob:
    return run("NE", x, y)


def equal_count(x: Blob, y: Blob) -> Blob:
    return run("SumElementsInt", cast(run("EQ", x, y), "int32"))


def lambada_logits(logits: Blob, label_ids: Blob, input_mask: Blob) -> dict[str, Blob]:
    lengths = run("ReduceSum", cast(input_mask, "int64"), axes=[1], keepdims=False)

    def from_end(rows: Blob, back: int) -> Blob:
        # Not Gather, whose CUDA kernel cannot move the int64 labels.
        _, steps, *features = shape(rows)
        chosen = run("EQ", run("ExpandDims", lengths, dims=[1]), np.arange(back, steps + back))
        return run("BooleanMask", reshape(rows, -1, *features), reshape(chosen, -1))

    return {"lengths": lengths, "logits": from_end(logits, 3), "labels": from_end(label_ids, 2)}


def attention(q: Blob, k: Blob, v: Blob, mask: Blob | None, bias: Blob | None = None, penalty: float = -np.inf) -> Blob:
    scores = run("Scale", run("BatchMatMul", q, k, trans_b=1), scale=shape(q)[-1] ** -0.5)
    if bias is not None:
        scores = run("Add", scores, bias)
    if mask is not None:
        hidden = run("Gather", np.array([penalty, 0], np.float32), cast(mask, "int32"))
        scores = run("Add", scores, run("StopGradient", run("ExpandDims", hidden, dims=[1])))
    return run("BatchMatMul", run("Softmax", scores, axis=3), v)
