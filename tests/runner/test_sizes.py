"""A port with one dtype and no gradients meets every size, and integers that fill gaps come back exactly."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest

from tensorparity._authoring.selftest import Imitation, selftest
from tensorparity._execution.spec_case_run import SpecCaseRun
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process.backend import dtypes_of
from tensorparity_core.dtypes import FLOATS
from tensorparity_specs import Case, Mistake, Output, Spec
from tensorparity_specs._catalog.bert import bert
from tensorparity_specs._catalog.masking import tiles
from tensorparity_specs.internal.suite import instances

SPECS = registry.load().specs


def value_cases(spec, dtype=None):
    return [i for i in instances(spec) if i.case.kind == "value" and dtype in (None, i.dtype)]


@pytest.mark.parametrize("name", [name for name, spec in SPECS.items() if len(dtypes_of(spec)) > 1])
def test_every_dtype_reaches_the_largest_size_of_every_axis(name):
    largest = defaultdict(lambda: defaultdict(int))
    for instance in value_cases(SPECS[name]):
        arguments = instance.arguments(0)
        for argument, array in {**arguments, **arguments.get("weights", {})}.items():
            for axis, size in enumerate(getattr(array, "shape", ())):
                sizes = largest[instance.dtype]
                sizes[argument, array.ndim, axis] = max(sizes[argument, array.ndim, axis], size)
    first, *others = largest.values()
    assert others == [first] * len(others)


@pytest.mark.parametrize("dtype", FLOATS)
def test_attention_meets_several_tiles_at_both_head_sizes(dtype):
    calls = [instance.arguments(0) for instance in value_cases(SPECS["attention"], dtype)]
    keys = {call["k"].shape[2:] for call in calls}
    assert {depth for count, depth in keys if count > 512 and count % 16} >= {64, 128}
    assert max(call["q"].shape[2] for call in calls) > 512


TILED = """
def supports(spec, dtype, device):
    return dtype == "float16"

def attention(q, k, v, mask):
    q, k, v = (array.astype(np.float32) for array in (q, k, v))
    top = np.full_like(q[..., :1], -1e30)
    total, result = np.zeros_like(top), np.zeros_like(q)
    for start in range(0, {end}, {tile}):
        keys = slice(start, start + {tile})
        scores = q @ k[:, :, keys].mT / q.shape[-1] ** 0.5
        if mask is not None:
            scores = np.where(mask[:, None, :, keys], scores, -np.inf)
        new_top = np.maximum(top, scores.max(-1, keepdims=True))
        fade, weights = np.exp(top - new_top), np.exp(scores - new_top)
        total = total * fade + weights.sum(-1, keepdims=True)
        result = result * {fade} + weights @ v[:, :, keys]
        top = new_top
    return (result / total).astype(np.float16)
"""
RIGHT = {"end": "k.shape[2]", "fade": "fade"}


@pytest.mark.parametrize(
    ("change", "causes"),
    [
        ({"tile": 128}, set()),
        ({"tile": 128, "fade": 1}, {"tiles-of-128-not-rescaled"}),
        ({"tile": 256, "fade": 1}, {"tiles-of-256-not-rescaled"}),
        ({"tile": 256, "end": "max(k.shape[2] // 256, 1) * 256"}, {"partial-tile-of-256-dropped"}),
        ({"tile": 96, "fade": 1}, {"tiles-of-96-not-rescaled"}),
        ({"tile": 512, "fade": 1}, {"tiles-of-512-not-rescaled"}),
        # No known mistake has these.
        ({"tile": 160, "fade": 1}, {None}),
        ({"tile": 128, "end": "min(k.shape[2], 512)"}, {None}),
    ],
)
def test_a_tiled_float16_port_without_gradients(cli, port, change, causes):
    run = cli("run", "-b", port(TILED.format(**RIGHT | change)), "-s", "attention", "-j", 1)
    assert run.status == bool(causes), run.stdout
    assert {result["cause"] for result in run.results if result["status"] == "mismatch"} == causes


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_bert_meets_several_tiles(dtype):
    def not_rescaled(fp, **arguments):
        return bert.reference(fp, attend=lambda *given: tiles._without_rescaling(256, *given), **arguments)

    (long,) = [i for i in value_cases(SPECS["bert"], dtype) if i.case.name == "tokens-past-512"]
    assert SpecCaseRun(long, 0, Imitation(not_rescaled, dtype)).outcome(diagnose=False).status == "mismatch"


def test_selftest_finds_the_dtypes_that_a_case_leaves_out():
    def first_64(fp, x):
        return np.where(np.arange(len(x)) < 64, fp(x * x), 0.0)

    spec = Spec(
        name="square",
        family="test",
        summary="",
        inputs=lambda draw, size=9: {"x": draw.normal(size)},
        reference=lambda fp, x: fp(x * x),
        outputs=lambda x: Output(["item"]),
        cases=[Case("small"), Case("wide", {"size": 99}, dtypes=["float32", "bfloat16"])],
        mistakes=[Mistake("cut", "", "", first_64), Mistake("faint", "", "", lambda fp, x: fp(x * x * 1.0001))],
    )
    cut, faint, _ = selftest(list(instances(spec)), seed=0, jobs=1)
    assert (cut.sound, cut.missed) == (False, {"float64": "wide", "float16": "wide"})
    assert (faint.sound, faint.half["float16"].caught) == (True, {})

    mended = replace(spec, cases=[replace(case, dtypes=FLOATS) for case in spec.cases])
    assert [score.missed for score in selftest(list(instances(mended)), seed=0, jobs=1)] == [{}] * 3


@pytest.mark.parametrize(
    ("spec", "module", "fill", "through", "cause"),
    [
        ("apply_packing", "packing", "padding", "float64", "padding-through-float64"),
        ("apply_packing", "packing", "padding", "float32", "padding-through-float32"),
        ("pad_to_max", "packing", "pad_id", "float64", "pad-id-through-float64"),
        ("pad_to_max", "packing", "pad_id", "float32", "pad-id-through-float32"),
        ("mlperf_batch", "batching", "sos_id", "float32", "start-token-through-float32"),
    ],
)
def test_a_fill_value_must_not_pass_through_a_float(cli, port, spec, module, fill, through, cause):
    source = f"""
        from tensorparity_numpy.{module} import {spec} as right

        def {spec}({fill}, **others):
            return right({fill}=type({fill})(np.{through}({fill})), **others)
    """
    run = cli("run", "-b", port(source), "-s", spec, "-j", 1)
    assert {result["cause"] for result in run.results if result["status"] == "mismatch"} == {cause}
