"""A finding covers one defect, not its neighbourhood: its real results, corrupted in another way, are new failures."""

import re
from dataclasses import dataclass, field, replace
from fnmatch import fnmatch

import numpy as np
import pytest

from tensorparity._causes.specs.known_mistakes import KnownMistakes
from tensorparity._execution.spec_case_run import SpecCaseRun
from tensorparity._judge.outcome import Diagnosis
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process.answer import Answer
from tensorparity._subjects.variant import Variant
from tensorparity_core import array_files
from tensorparity_core.expected import THRESHOLD, Expectation, widen
from tensorparity_reports.results import known_findings, run_folder
from tensorparity_specs.internal.suite import instances

pytestmark = pytest.mark.frameworks

REGISTRY = registry.load()
FINDINGS = [
    pytest.param(name, finding, id=f"{name}-{finding.id}")
    for name, backend in REGISTRY.backends.items()
    if backend.findings
    for finding in known_findings.read(backend.findings)
    if name in finding.backends and finding.devices != ["cuda"] and {"mismatch", "error"} & set(finding.statuses)
]
SCALES = (1.0003, 1.01, 2)
# The scales that a finding cannot tell from its defect, an erratic error as large. docs/findings.md lists them.
HIDDEN_SCALES = {
    "*-fails-at-large-mean": SCALES,
    "tensorflow-xla-*": SCALES,
    "*-norm-loses-digits": (1.0003,),
    "flax-layer-norm-loses-digits-at-offset": (1.0003,),
    "*-bicubic-*table*": (1.0003,),
}
# The other corruptions that a finding cannot tell from its defect, as patterns. The same page lists them.
_VALUES = "zeros|constant|NaN|times|write"
HIDDEN = {
    "mindspore-lstm-gradient-is-junk-outside-float32": _VALUES,
    "caffe2-batch-norm-gradient-assumes-training": f"^x: .*({_VALUES})|write",
    "tensorflow-xla-bilinear-gradient-is-junk-in-halves": "^x: all NaN",
    "caffe2-batch-norm-fails-at-large-mean": "^(output|x): all NaN",
    "onnxruntime-group-norm-fails-at-large-mean": "^output: all NaN",
    "paddle-group-norm-fails-at-large-mean": "^(output|x): all NaN",
}
# The shared runs are in each backend's default mode, JAX's leaves out float64, and each has this CPU's kernels.
OWN_RUNS = {
    "paddle-static-full-goes-through-float64": ["--mode", "compile", "-k", "past-2p53 and (pad-id or padding)"],
    "flax-layer-norm-loses-digits-at-large-mean": ["-k", "layer_norm and large-mean and float64"],
    "tensorflow-avg-pool-counts-in-bfloat16": ["-k", "avg_pool2d and bfloat16"],
    "tensorflow-xla-nearest-counts-in-halves": ["--mode", "compile", "-k", "many-columns-nearest"],
    "tensorflow-xla-bilinear-gradient-is-junk-in-halves": ["--mode", "compile", "-k", "grad-bilinear-larger"],
    "torch-inductor-avg-pool-gradient-counts-overhang": ["--mode", "compile", "-k", "avg_pool2d/grad-ceil/float32"],
}


@dataclass(frozen=True)
class Replay:
    """A backend that has one answer."""

    answer: Answer

    def call(self, spec, arguments, cotangents=None):
        return self.answer


@dataclass(frozen=True)
class OneCaseOracle(SpecOracle):
    """Computes each mistake once for all the corruptions of a case, and leaves them out of the user's cache."""

    computed: dict = field(default_factory=dict)

    def values(self, arguments, cotangents, mistake=None):
        if mistake not in self.computed:
            self.computed[mistake] = super().values(arguments, cotangents, mistake)
        return self.computed[mistake]

    def remember(self, key, content):
        pass


@pytest.fixture(autouse=True)
def no_causes(monkeypatch):
    """A stored answer cannot say what the backend does on other inputs, which naming a cause depends on."""
    monkeypatch.setattr(KnownMistakes, "diagnose", lambda mistakes, answered: Diagnosis())


class StoredCase:
    def __init__(self, result, folder):
        spec, store = REGISTRY.specs[result.spec], array_files.ArrayStore(folder)
        (self.instance,) = [instance for instance in instances(spec) if instance.id == result.case]
        self.result = result
        self.oracle = OneCaseOracle(spec)
        if result.status == "error":
            exception, _, message = result.message.partition(": ")
            self.answer = Answer("raised", exception=exception, message=message)
            self.expected = {}
        else:
            faults = result.size.form.split("; ")
            changed = [fault.removeprefix("writes into ") for fault in faults if fault.startswith("writes into ")]
            outputs, _ = array_files.loads(store.get(result.outputs))
            self.answer = Answer("returned", outputs, changed)
            self.expected = Expectation.loads(store.get(result.expected)).outputs

    def judged(self, answer):
        result = self.result
        outcome = SpecCaseRun(self.instance, result.seed, Replay(answer), oracle=self.oracle).outcome()
        variant = Variant(device=result.device, mode=result.mode, other_mode=result.other_mode)
        return outcome.result(self.instance, result.seed, result.backend, variant)


def scaled(array, scale, dtype):
    with np.errstate(all="ignore"):
        return np.asarray(widen(array) * scale).astype(dtype)


def corruptions_of(real, right, scales):
    """Other wrong values for one output."""
    yield "zeros", np.zeros_like(real)
    yield "a constant", np.full_like(real, 5)
    yield "another shape", np.stack([real, real])
    yield "one row more", np.concatenate([np.atleast_1d(real), np.atleast_1d(real)[:1]])
    yield "another dtype", real.astype(np.float32 if real.dtype == np.float64 else np.float64)
    if real.dtype.kind not in "iub":
        yield "all NaN", np.full_like(real, np.nan)
    if real.dtype.kind == "b":
        yield "negated", ~real
    for scale in scales:
        yield f"the real answer times {scale}", scaled(real, scale, real.dtype)
        yield f"the right answer times {scale}", scaled(right, scale, real.dtype)


def stands_out(corrupted, real, expected):
    """Whether it is clearly neither the real answer nor the right one, as 1.0003 times a float16 would be."""
    if (corrupted.shape, corrupted.dtype) != (real.shape, real.dtype):
        return True
    if real.shape != expected.value.shape:
        return not np.array_equal(corrupted, real)
    return min(expected.error_ratio(corrupted, real), expected.error_ratio(corrupted)) > 2 * THRESHOLD


def other_answers(case, scales):
    """Each corruption of the first output, of the last, and of all at once."""
    real = case.answer
    yield "another exception", Answer("raised", exception=real.exception or "RuntimeError", message="out of memory")
    if real.outcome == "raised":
        return
    yield "a write into another argument", replace(real, changed=[*real.changed, "another"])
    names = [name for name in case.expected if name in real.outputs]
    together = {}
    for name, array in real.outputs.items():
        expected = case.expected[name]
        if not expected.optional:
            yield f"no {name}", replace(real, outputs={n: a for n, a in real.outputs.items() if n != name})
        for label, corrupted in corruptions_of(array, expected.value, scales):
            if stands_out(corrupted, array, expected):
                together.setdefault(label, {})[name] = corrupted
                if name in (names[0], names[-1]):
                    yield f"{name}: {label}", replace(real, outputs={**real.outputs, name: corrupted})
    for label, outputs in together.items():
        if len(outputs) > 1:
            yield f"every output: {label}", replace(real, outputs={**real.outputs, **outputs})


def sample(results):
    """One of each spec and kind, and one that takes two mistakes: in float32 if any is, and with the largest error."""
    chosen = {}
    for result in sorted(results, key=lambda result: (result.dtype == "float32", result.error_ratio or 0)):
        two_mistakes = any(" + " in name for name in result.reproduced_by)
        chosen[result.spec, result.kind, two_mistakes] = result
    return chosen.values()


@pytest.mark.parametrize(("backend", "finding"), FINDINGS)
def test_a_finding_covers_its_defect_and_no_other_wrong_answer(full_run, cli, monkeypatch, backend, finding):
    if finding.id in OWN_RUNS:
        monkeypatch.setenv("TF_ENABLE_ONEDNN_OPTS", "0")  # as on a CPU without AVX-512
        folder = cli("run", "-b", backend, "--device", "cpu", *OWN_RUNS[finding.id], "-j", 1).folder
    else:
        folder = full_run(backend).folder
    results = [result for result in run_folder.load(folder).results if result.finding == finding.id]
    assert results
    index = known_findings.Index([finding])
    hidden = [scale for pattern, scales in HIDDEN_SCALES.items() if fnmatch(finding.id, pattern) for scale in scales]
    scales = [scale for scale in SCALES if scale not in hidden]
    absorbed = []
    for result in sample(results):
        case = StoredCase(result, folder)
        assert index.covering(case.judged(case.answer)), result.case
        for label, answer in other_answers(case, scales):
            if not re.search(HIDDEN.get(finding.id, "^$"), label) and index.covering(case.judged(answer)):
                absorbed.append(f"{result.case}, {label}")
    assert not absorbed, "\n".join(absorbed)
