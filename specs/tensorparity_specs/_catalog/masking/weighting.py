"""The values, weighted by the softmax of their scores, with the backward pass that fused kernels have."""

from functools import partial
from typing import Any

import numpy as np
from autograd.extend import defvjp_argnums, primitive

from tensorparity_core.dtypes import Array
from tensorparity_specs._arithmetic import Arithmetic, Value
from tensorparity_specs._steps import along, step


def softmax(fp: Arithmetic, scores: Array) -> Value:
    weights = step(fp, "exponentials", fp(np.exp(fp(scores - scores.max(axis=-1, keepdims=True)))))
    return fp(weights / step(fp, "softmax sum", fp.sum(weights)))


def _weighted(scores: Array, v: Array, fp: Arithmetic) -> Value:
    weights = along(fp, "softmax", partial(softmax, fp), scores, "heads queries keys")
    return fp.matmul(step(fp, "attention weights", weights), v)


def _attend_backward(wanted: Any, result: Array, arguments: Any, _: Any) -> Any:
    """As fused kernels do it, which is noisier than differentiating the softmax step by step.

    They recompute the weights from each row's log-sum-exp, and take the row's mean gradient from the result.
    """
    scores, v, fp = arguments

    def pull_back(g: Array) -> tuple[Array, ...]:
        top = scores.max(axis=-1, keepdims=True)
        log_sum = fp(top + fp(np.log(fp.sum(fp(np.exp(scores - top))))))
        weights = fp(np.exp(fp(fp(scores) - log_sum)))
        gradients = fp(weights * fp(fp.matmul(g, v.mT) - fp.sum(fp(g * result)))), fp.matmul(weights.mT, g)
        return tuple(gradients[number] for number in wanted)

    return pull_back


weighted_values = primitive(_weighted)
defvjp_argnums(weighted_values, _attend_backward)
