"""Names what a backend did in a case that has no standard answer."""

import re

from tensorparity._backends.process.answer import Answer
from tensorparity._judging.comparison import distance
from tensorparity._judging.oracle import Oracle
from tensorparity_core.expected import THRESHOLD
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.suite import Instance


def observe(instance: Instance, oracle: Oracle, arguments: Arguments, answer: Answer) -> str:
    if answer.outcome == "raised":
        return f"raises {answer.exception}"
    if answer.outcome == "malformed":
        return "returns no array"
    for name in instance.case.conventions:
        expectation = oracle.expect_convention(instance, name, arguments)
        if distance(expectation, answer.outputs) <= THRESHOLD:
            return name
    return "accepts silently"


def describe_exception(instance: Instance, answer: Answer, native_op: str = "") -> str:
    """The exception, and whether its message names the op, by the spec's name or the framework's."""
    names = [instance.spec.name, re.split(r"\W", native_op)[-1]]
    message = answer.message.lower().replace("_", "")
    named = any(re.search(rf"\b{name.lower().replace('_', '')}", message) for name in names if name)
    return f"{answer.exception}, {'naming' if named else 'not naming'} the op: {answer.message}"
