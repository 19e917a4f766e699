"""The cases in which gradients are sent back through both models."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.models.binding import is_structural
from tensorparity._subjects.models.loaded import Loaded
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Failed
from tensorparity._subjects.process.remote.models.backward import UPSTREAM, Backward
from tensorparity._subjects.process.remote.models.layouts import BROADCAST, Layout
from tensorparity._workloads.models import masking, variations
from tensorparity._workloads.models.candidate import Candidate
from tensorparity._workloads.models.cases import FIRST, ModelCase
from tensorparity_core.array_files import Array
from tensorparity_core.errors import UsageError
from tensorparity_core.text import one_line
from tensorparity_reports.results.coverage import Gap

SUFFIX, OF_A_SUM = "-gradients", "gradients-of-a-sum"
_OF_A_LARGE_MODEL = masking.PADDED, variations.LENGTH, "transposed"
_EVEN = 0.75  # not 1, which would hide an upstream gradient that is ignored


def refuse_unable(models: Sequence[Loaded]) -> None:
    for loaded in (loaded for loaded in models if not loaded.side.can("gradients")):
        raise _unable(loaded.word, "it is no model or function of torch, JAX, TensorFlow, Keras or Paddle")


def cases(
    forward: Sequence[ModelCase], wanted: Sequence[str], source: ModelOracle, candidates: Sequence[Candidate], seed: int
) -> Iterator[ModelCase | Gap]:
    """One for each of these cases, and one with a broadcast upstream gradient. Raises UsageError."""
    rng = np.random.default_rng(seed % 2**32)
    for case in forward:
        if case.derived and not source.is_small and case.inputs not in _OF_A_LARGE_MODEL:
            yield Gap("case", case.inputs + SUFFIX, "a large model's gradients are tried on few inputs", False)
            continue
        try:
            own = _with_upstream(case, wanted, source, candidates, rng)
            if not source.reference(own.values, backward=own.backward).answer.outputs:
                raise _unable(source.loaded.word, "none of its outputs depends on a floating input or a trained weight")
        except (Failed, Died, UsageError) as error:
            if case.inputs == FIRST:
                raise error if isinstance(error, UsageError) else _unable(source.loaded.word, str(error)) from None
            yield Gap("case", case.inputs + SUFFIX, "the source gives no gradients there", False)
            continue
        yield own
        if case.inputs == FIRST:
            for candidate in candidates:
                _try(candidate, own)
            upstream = {name: array for name, array in own.values.items() if name.startswith(UPSTREAM)}
            if all(array.all() for array in upstream.values()):
                even = {name: np.full_like(array, _EVEN) for name, array in upstream.items()}
                yield replace(own, inputs=OF_A_SUM, values=own.values | even, layout=Layout(BROADCAST))


def _try(candidate: Candidate, case: ModelCase) -> None:
    """Any other failure is a result."""
    try:
        candidate.side(case).call(case.values)
    except (Failed, Died) as error:
        if isinstance(error, Failed) and error.unsupported:
            raise _unable(candidate.loaded.word, str(error)) from None


def _unable(word: str, why: str) -> UsageError:
    step = "Leave --gradients out, or pass gradients=False, to check its outputs alone."
    return UsageError(f"{word} cannot give gradients: {one_line(why, 300).rstrip('.')}. {step}")


def _with_upstream(
    case: ModelCase,
    wanted: Sequence[str],
    source: ModelOracle,
    candidates: Sequence[Candidate],
    rng: np.random.Generator,
) -> ModelCase:
    reference = source.reference(case.values)
    outputs = {name: array for name, array in reference.answer.outputs.items() if array.dtype.kind == "f"}
    shared = [name for name in outputs if all(candidate.returns(name) for candidate in candidates)]
    upstream = {UPSTREAM + name: _uneven(outputs[name], reference.padding.get(name), rng) for name in shared}
    floats = [name for name, array in case.values.items() if array.dtype.kind == "f" and not is_structural(name)]
    backward = Backward(wanted or floats, {name: name for name in shared})
    name, values = case.inputs + SUFFIX, case.values | upstream
    return replace(case, inputs=name, values=values, derived=True, backward=backward, after=case.inputs)


def _uneven(output: Array, padding: Array | None, rng: np.random.Generator) -> Array:
    """Its mean is not 0, so that no term of a gradient vanishes. No loss reads the padding or a sentinel."""
    drawn = rng.normal(0.5, 1, output.shape).astype(np.float32)
    is_read = (np.abs(output) < 1e8) & (True if padding is None else ~padding)
    return np.asarray(np.where(is_read, drawn, np.float32(0)))
