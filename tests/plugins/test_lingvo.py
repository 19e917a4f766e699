import pytest

pytestmark = pytest.mark.frameworks


@pytest.fixture
def run(full_run):
    return full_run("lingvo")


def test_it_is_the_real_lingvo(run):
    (backend,) = run.report["backends"]
    assert backend["python"].startswith("3.10.")
    assert backend["versions"]["lingvo"] == "0.13.1"


@pytest.mark.parametrize("spec", ["pack_sequences", "apply_packing", "mlperf_batch", "pad_to_max"])
def test_the_reference_agrees_with_its_origin_wherever_that_answers(run, spec):
    judged = [r for r in run.results if r["spec"] == spec and r["kind"] != "open" and r["dtype"] != "float16"]
    crash = "lingvo-pack-sequences-overflows"
    assert {result["status"] for result in judged if result.get("finding") != crash} == {"pass"}


@pytest.mark.parametrize(
    ("case", "convention"),
    [
        ("pack_sequences/no-examples/int32", "one empty row"),
        ("pad_to_max/example-too-long/int32", "raises ValueError"),
        ("mlperf_batch/empty-target/int32", "one position with label 0"),
        ("mlperf_batch/example-above-max-length/int32", "raises InvalidArgumentError"),
        ("mlperf_batch/short-last-batch-at-max-lengths/int32", "raises InvalidArgumentError"),
    ],
)
def test_conventions(run, case, convention):
    assert run.result(case)["convention"] == convention


@pytest.mark.parametrize(
    ("case", "route", "kernel"),
    [
        ("pack_sequences/ragged/int32", "native", "PackSequences"),
        ("apply_packing/tokens/bfloat16", "native", "ApplyPacking"),
        ("mlperf_batch/buckets/int32", "native", "GenericInput"),
        ("pad_to_max/ragged/int32", "generic", "PadV2"),
    ],
)
def test_the_trace_names_what_ran(run, case, route, kernel):
    result = run.result(case)
    assert (result["route"], result["output_device"]) == (route, "cpu")
    assert kernel in run.report["kernels"][result["kernels"]]
