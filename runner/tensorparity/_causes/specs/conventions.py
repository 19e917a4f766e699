"""Names what a backend did in a case that has no standard answer."""

import re
from dataclasses import replace

import numpy as np

from tensorparity._causes.specs.asking import CaseAsker
from tensorparity._causes.specs.causes import MATCH
from tensorparity._judge.comparison import distance
from tensorparity._subjects.process.answer import Answer
from tensorparity_core.dtypes import narrower, round_to, smallest_normal, unit_roundoff
from tensorparity_core.expected import THRESHOLD, Expectation
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.suite import Instance


def observe(instance: Instance, asker: CaseAsker, arguments: Arguments, answer: Answer) -> str:
    if answer.outcome == "raised":
        return f"raises {answer.exception}"
    if answer.outcome == "malformed":
        return "returns no array"
    expectations = {}
    for name in instance.case.conventions:
        expectations[name] = asker.oracle.expect_convention(instance, name, arguments)
        if distance(expectations[name], answer.outputs) <= THRESHOLD:
            return name
    for dtype in narrower(instance.dtype) if expectations else ():
        distances = {
            name: distance(_rounded(e, instance.dtype, dtype), answer.outputs) for name, e in expectations.items()
        }
        nearest = min(distances, key=distances.__getitem__)
        if distances[nearest] <= MATCH and _computes_in(dtype, asker):
            return nearest
    return "accepts silently"


def _rounded(expectation: Expectation, own: str, dtype: str) -> Expectation:
    """As a backend gives it that computes in a narrower dtype."""
    gain, outputs = unit_roundoff(dtype) / unit_roundoff(own), {}
    for name, expected in expectation.outputs.items():
        if expected.noise is not None:
            expected = replace(expected, noise=np.maximum(gain * expected.noise, smallest_normal(dtype) / 4))
        elif expected.value.dtype.kind == "f":
            expected = replace(expected, value=round_to(dtype, expected.value))
        outputs[name] = expected
    return Expectation(outputs)


def _computes_in(dtype: str, asker: CaseAsker) -> bool:
    """Whether its answer to a valid case is that far off too. Otherwise the open case has merely another answer."""
    _, answered = next(asker.value_cases(), (None, None))
    if answered is None or distance(answered.expectation, answered.outputs) <= THRESHOLD:
        return False
    return distance(_rounded(answered.expectation, asker.dtype, dtype), answered.outputs) <= MATCH


def describe_exception(instance: Instance, answer: Answer, native_op: str = "") -> str:
    """The exception, and whether its message names the op, by the spec's name or the framework's."""
    names = [instance.spec.name, re.split(r"\W", native_op)[-1]]
    message = answer.message.lower().replace("_", "")
    named = any(re.search(rf"\b{name.lower().replace('_', '')}", message) for name in names if name)
    return f"{answer.exception}, {'naming' if named else 'not naming'} the op: {answer.message}"
