"""Checks that a model loader keeps its contract, on one model of its kind. Each check is a pytest item."""

import difflib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any

import pytest

from tensorparity._execution.planning import config
from tensorparity._oracles.models import noise
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.models.side import Jitter
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process import model
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity._subjects.process.remote.models import contract
from tensorparity._workloads.models.inputs import InputFlags
from tensorparity._workloads.models.request import ModelRequest

LoaderCheck = Callable[[ModelCall], None]


@contextmanager
def called(word: str, inputs: Mapping[str, Any] | None) -> Iterator[ModelCall]:
    """The model in a process of its own, with its answer to the inputs."""
    request, plugins = ModelRequest(source=word, given=InputFlags(sets=[inputs] if inputs else [])), registry.load()
    configured = config.load().with_defaults(request.defaults)
    with tempfile.TemporaryDirectory() as scratch:
        options = configured.options({"out": scratch})
        request.targets(plugins, configured, options, print)
    loaded, given = request.source_alone(options, plugins)
    with closing(loaded):
        yield ModelCall(loaded.side, given)


def no_name_is_misspelt(own: ModelCall) -> None:
    sides: list[tuple[list[str], type]] = [(own.side.description.abilities, contract.LoadedModel)]
    sides += [(names, contract.LoaderModule) for names in model.ask(own.side.process(), "loader_names")["names"]]
    for names, kind in sides:
        lacking = set(contract.names(kind)) - set(names)
        for name in set(names) - set(contract.names(kind)):
            near = difflib.get_close_matches(name, lacking, n=1, cutoff=0.9)
            _expect(not near, f"{name} is never used. Did you mean {''.join(near)}?")


def a_call_gives_arrays_and_can_be_repeated(own: ModelCall) -> None:
    _expect(bool(own.answer.outputs), "The call returned no array. Are is_tensor and from_native defined?")
    _expect(not own.answer.changed, f"The call wrote into {', '.join(own.answer.changed)}.")
    _expect(_is_the_answer(own, own.outputs_for(own.inputs)), "A second call gave another answer.")


def changed_weights_reach_the_model(own: ModelCall) -> None:
    if not any("float" in weight.dtype and weight.size > 1 for weight in own.side.weights):
        pytest.skip("it has no floating weights")
    rounded = replace(own.side, rounding="bfloat16").call(own.inputs).outputs
    _expect(not _is_the_answer(own, rounded), "Rounding its weights changed nothing. Copies need set_weights.")


def moved_weights_are_put_back(own: ModelCall) -> None:
    own.side.call(own.inputs, Jitter(0, "bfloat16"))
    _expect(_is_the_answer(own, own.outputs_for(own.inputs)), "After its weights were moved, they were not put back.")


def a_trace_leads_from_the_inputs_to_the_answer(own: ModelCall) -> None:
    if not own.side.can("tracing") or own.side.description.recorded:
        pytest.skip("it has no ops to trace")
    trace = own.side.trace(own.inputs)
    _expect(not noise.differ(own.answer.outputs, trace.outputs, "float32"), "A traced call gave another answer.")
    for name in (name for name, array in trace.outputs.items() if array.dtype.kind == "f"):
        _expect(name in trace.ends, f"No op that it reported gives {name}.")
        _expect(trace.nodes[trace.ends[name]].fed, f"No chain of ops leads from the inputs to {name}.")


def converting_changes_the_arithmetic(own: ModelCall) -> None:
    if not own.side.can("convert"):
        pytest.skip("it cannot be converted")
    try:
        converted = replace(own.side, dtype="float16").call(own.inputs).outputs
    except Failed as failure:
        _expect(failure.unsupported, f"In float16 it raises {failure}. To refuse, raise NotImplementedError.")
        pytest.skip(str(failure))
    _expect(not _is_the_answer(own, converted), "After convert('float16') it gave the very same answer.")


def _is_the_answer(own: ModelCall, outputs: Arrays) -> bool:
    return noise.identical(own.answer.outputs, outputs)


def _expect(holds: bool, message: str) -> None:
    if not holds:
        pytest.fail(message, pytrace=False)


CHECKS: list[LoaderCheck] = [
    no_name_is_misspelt,
    a_call_gives_arrays_and_can_be_repeated,
    changed_weights_reach_the_model,
    moved_weights_are_put_back,
    a_trace_leads_from_the_inputs_to_the_answer,
    converting_changes_the_arithmetic,
]
