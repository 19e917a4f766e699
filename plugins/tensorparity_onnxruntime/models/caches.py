"""Drives a decoder whose cache goes in as `past` inputs and comes back as outputs, as optimum exports one."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Callable

import numpy as np

_PAST, _PRESENT = (
    re.compile(r"past(?!_(values|time_features|observed_mask)$)|cache"),
    re.compile(r"present|past|cache|new"),
)
_EITHER = re.compile(r"past_key_values|present_key_values|past|present|new|_?(in|out)(put)?$|[._]")
_BRANCH = "use_cache_branch"  # of a merged decoder


def pairs(inputs: Sequence[Any], outputs: Sequence[Any]) -> dict[str, str]:
    """The output that brings back each input of the cache. There are none unless all can grow and have one."""
    past = [item for item in inputs if _PAST.search(item.name) and len(item.shape) > 2]
    present = [item.name for item in outputs if _PRESENT.search(item.name)]
    if len(past) != len(present) or any(all(isinstance(size, int) for size in item.shape[1:]) for item in past):
        return {}
    named = {_EITHER.sub("", name): name for name in present}
    found = {item.name: named.get(_EITHER.sub("", item.name), "") for item in past}
    return found if all(found.values()) else dict(zip(found, present))


def start(call: Callable[[dict[str, Any]], dict[str, Any]], paired: dict[str, str]) -> Callable[[dict[str, Any]], Any]:
    carried: dict[str, Any] = {}

    def step(piece: dict[str, Any]) -> dict[str, Any]:
        is_first = not carried
        for name in [name for name in ("decoder_attention_mask", "attention_mask") if name in piece][:1]:
            carried[name] = piece[name] if is_first else np.concatenate([carried[name], piece[name]], axis=1)
        branch = {_BRANCH: np.array([not is_first])} if _BRANCH in piece else {}
        outputs = call({**piece, **carried, **branch})
        for past, present in paired.items():
            value = outputs.pop(present)
            if is_first or "encoder" not in past:  # the encoder's keys come from the first step alone
                carried[past] = value
        return outputs

    return step
