"""Names what a backend did in a case that has no standard answer."""

import re

from tensorparity._backends.process.answer import Answer
from tensorparity._judging.comparison import THRESHOLD, distance
from tensorparity._judging.expectations import expect_convention
from tensorparity_specs._spec import Arguments
from tensorparity_specs.internal.suite import Instance


def observe(instance: Instance, arguments: Arguments, answer: Answer) -> str:
    if answer.outcome == "raised":
        return f"raises {answer.exception}"
    if answer.outcome == "malformed":
        return "returns no array"
    for name, variant in instance.case.conventions.items():
        expectation = expect_convention(f"{instance.id} {name}", variant, instance.spec, arguments, instance.dtype)
        if distance(expectation, answer.outputs) <= THRESHOLD:
            return name
    return "accepts silently"


def describe_exception(instance: Instance, answer: Answer, native_op: str = "") -> str:
    """The exception, and whether its message names the op, by the spec's name or the framework's."""
    names = [instance.spec.name, re.split(r"\W", native_op)[-1]]
    message = answer.message.lower().replace("_", "")
    named = any(re.search(rf"\b{name.lower().replace('_', '')}", message) for name in names if name)
    return f"{answer.exception}, {'naming' if named else 'not naming'} the op: {answer.message}"
