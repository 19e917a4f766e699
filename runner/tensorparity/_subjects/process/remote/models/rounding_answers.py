"""Answers the host's questions about a rounded target: for its weights, and for following it."""

from __future__ import annotations

import math
from functools import cache, partial
from typing import Any

import numpy as np

from . import contract, dequantised, folding, grouped, levels, rounded_weights
from .following import Following
from .state import ModelState
from .track import Keeper


class RoundingAnswers:
    """Each method is a question. It first takes the model or its twin, whichever is asked."""

    def __init__(self) -> None:
        self._following: Following | None = None
        self._folded: dequantised.Folded = dict
        self._rounded: dict[str, tuple[Any, Any]] = {}  # the weights that the host has yet to fetch, with their steps

    def rounded_weights(self, target: ModelState, unpaired: list[str], inputs: dict[str, Any] | None) -> dict[str, Any]:
        """The names of those that are rounded. With `inputs`, also of those that it computes from its codes."""
        self._rounded = rounded_weights.find(target, unpaired, inputs)
        return {"sizes": {name: values.size for name, (values, _) in self._rounded.items()}}

    def rounded_weight(self, target: ModelState, name: str) -> dict[str, Any]:
        weight, get_step = self._rounded.pop(name)
        step, values = get_step(), np.asarray(weight, np.float32)
        groups, half = step if isinstance(step, dict) else None, levels.half(values)
        if half and not groups and values.squeeze().ndim > 1 and "prepare" in contract.defined(target.model):
            groups = grouped.of_single_values(
                step
            )  # a converter merges nothing into a weight, so the strict test holds
        return {"values": values, "step": groups["step"] if groups else step, "groups": groups, "half": half}

    def has_rounded_constants(self, target: ModelState, inputs: dict[str, Any]) -> dict[str, Any]:
        return {"answer": rounded_weights.among_constants(target, inputs)}

    def take_rounding(
        self, source: ModelState, target: str, dtypes: dict[str, str], inputs: dict[str, Any]
    ) -> dict[str, Any]:
        """Starts on a target's weights, with those that are this model's own in another dtype."""
        source.taken[target] = dict(dtypes)
        can_trace = "tracing" in contract.defined(source.model)
        self._folded = cache(partial(folding.gains, source, inputs)) if can_trace else dict
        return {}

    def take_weight(
        self, source: ModelState, target: str, values: Any, step: Any, groups: Any, settled: list[str]
    ) -> dict[str, Any]:
        """Checks a target's weight, and keeps it for the calls that ask for that target's rounding.

        A `settled` weight cannot take another rounding. Its own values are then the reply's `instead`.
        """
        own, earlier = source.readable_weights(), source.taken[target]
        if groups:
            taken = grouped.take(values, grouped.Groups(**groups), own, earlier)
        else:
            taken = dequantised.take(values, step, own, self._folded, earlier)
        instead = None
        if taken.state == "rounded" and taken.partner in settled and taken.order:
            instead = taken.for_the_target(source.under(target, taken.partner), values.shape)
        elif taken.values is not None and taken.partner not in settled:
            source.take(target, taken.partner, taken.values)
        return {**taken._replace(values=None)._asdict(), "instead": instead}

    def put_weight(self, twin: ModelState, target: str, name: str, values: Any) -> dict[str, Any]:
        """Keeps other values for one of its weights. Says whether that is a weight at all."""
        if is_stored := name in twin.weights():
            twin.take(target, name, values)
        return {"is_stored": is_stored}

    def unsaturated(self, target: ModelState, inputs: dict[str, Any]) -> dict[str, Any]:
        outputs = target.opened.reader.outputs(target.model.unsaturated(inputs))
        return {"outputs": {name: array for name, (array, _) in outputs.items()}}

    def tensors(self, target: ModelState, inputs: dict[str, Any], edits: list[Any]) -> dict[str, Any]:
        """Its part in being followed."""
        keeper = Keeper(target.opened.reader, target.weights(), inputs)
        outputs = target.opened.reader.outputs(target.through(keeper, inputs, edits))
        arrays, dtypes = ({name: pair[part] for name, pair in outputs.items()} for part in (0, 1))
        halves = [math.prod(own.shape) for own in target.weights().values() if "float16" in str(own.dtype)]
        traced = {"nodes": keeper.nodes, "kept": keeper.kept, "repeats": keeper.repeats}
        return {"outputs": arrays, "dtypes": dtypes, "halves": halves, **traced}

    def lead(self, source: ModelState, **given: Any) -> dict[str, Any]:
        """Gets ready to follow a target. Without arguments, it lets the last one's tensors go."""
        self._following = Following(source, **given) if given else None
        return {}

    def lead_through(self, source: ModelState, tensors: dict[str, Any]) -> dict[str, Any]:
        assert self._following
        for number, array in tensors.items():
            self._following.track.add(int(number), array)
        return {}

    def follow(self, source: ModelState, **details: Any) -> dict[str, Any]:
        assert self._following
        return self._following.walk(**details)

    def follow_again(self, source: ModelState, **details: Any) -> dict[str, Any]:
        assert self._following
        return {"steps": self._following.again(**details)}
