from __future__ import annotations

import numpy as np

from . import graphs
from .runtime import Tensor

ATTENTION_OPSET = 23  # the first with Attention, RMSNormalization and RotaryEmbedding


def longest(lengths: Tensor) -> int:
    return int(lengths.numpy().max(initial=0))


def mask_nodes(name: str) -> str:
    """Nodes for `name`, true where `positions` is below `lengths`, and for `column`, the lengths as [N, 1]."""
    return f"""
        wide = Cast<to = 7>(lengths)
        second = Constant<value_ints = [1]>()
        column = Unsqueeze(wide, second)
        {name} = Less(positions, column)
    """


def sequence_mask(lengths: Tensor, maxlen: int | None) -> Tensor:
    positions = np.arange(longest(lengths) if maxlen is None else maxlen)
    return graphs.run_one(mask_nodes("result"), lengths=lengths, positions=positions)


def equal(x: Tensor, y: Tensor) -> Tensor:
    return graphs.run_one("result = Equal(x, y)", x=x, y=y)


def not_equal(x: Tensor, y: Tensor) -> Tensor:
    return graphs.run_one("same = Equal(x, y) result = Not(same)", x=x, y=y)


def equal_count(x: Tensor, y: Tensor) -> Tensor:
    nodes = """
        same = Equal(x, y)
        ones = Cast<to = 7>(same)
        result = ReduceSum<keepdims = 0>(ones)
    """
    return graphs.run_one(nodes, x=x, y=y)


def lambada_logits(logits: Tensor, label_ids: Tensor, input_mask: Tensor) -> dict[str, Tensor]:
    nodes = """
        ones = Cast<to = 7>(input_mask)
        column = ReduceSum(ones, second)
        lengths = Squeeze(column, second)
        logits_at = Sub(column, three)
        labels_at = Sub(column, two)
        logits = GatherND<batch_dims = 1>(all_logits, logits_at)
        labels = GatherND<batch_dims = 1>(label_ids, labels_at)
    """
    inputs = {"all_logits": logits, "label_ids": label_ids, "input_mask": input_mask}
    return graphs.run(nodes, ["lengths", "logits", "labels"], second=[1], two=[2], three=[3], **inputs)


def attention(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, bias: Tensor | None = None) -> Tensor:
    if mask is None:
        nodes = f"result = Attention(q, k, v{'' if bias is None else ', bias'})"
        return graphs.run_one(nodes, ATTENTION_OPSET, q=q, k=k, v=v, bias=bias)
    # The op takes one array for both.
    merged = (
        "given = Identity(allowed)" if bias is None else "low = CastLike(lowest, q) given = Where(allowed, bias, low)"
    )
    nodes = f"""
        allowed = Unsqueeze(mask, second)
        {merged}
        result = Attention(q, k, v, given)
    """
    lowest = None if bias is None else np.float32(-np.inf)
    return graphs.run_one(nodes, ATTENTION_OPSET, q=q, k=k, v=v, mask=mask, bias=bias, lowest=lowest, second=[1])
