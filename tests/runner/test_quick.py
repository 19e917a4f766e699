"""run --quick: few cases, which still catch every known mistake."""

import json

import pytest

from tensorparity._causes.specs import cover
from tensorparity._subjects.plugins import registry
from tensorparity._workloads import quick
from tensorparity_specs.internal.suite import instances

SPECS = registry.load().specs
STALE = "run: python -m tensorparity._workloads.quick"


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_its_cases_catch_every_mistake_on_another_seed(spec):
    cases = quick.chosen(list(instances(spec)), [])
    assert len(cases) == len(json.loads(quick.STORED.read_text())[spec.name]["any"]), STALE
    missed = set(cover.known_mistakes(spec))
    for case in cases:
        missed -= set(cover.caught(case, missed, seed=7))
    # A rare mistake may be one that only a user's own inputs show.
    assert [m.name for m in missed if m not in spec.rare_mistakes] == [], STALE


@pytest.mark.parametrize("name", ["rms_norm", "sequence_mask"])
def test_the_stored_cases_are_the_computed_ones(name):
    stored = quick.chosen(list(instances(SPECS[name])), [])
    assert {case.id for case in stored} == {case.id for case in cover.fewest(SPECS[name])}, STALE


def test_it_is_partial_and_says_so(cli):
    run = cli("run", "--quick", "-b", "numpy")
    assert run.status == 0
    assert {result["spec"] for result in run.results} == set(SPECS)
    assert len(run.results) < 150
    for text in (run.stdout, (run.folder / "report.html").read_text(), (run.folder / "summary.md").read_text()):
        assert "partial, because of" in text
    assert run.report["narrowed_by"] == ["--quick"]


@pytest.mark.parametrize("dtypes", [[], ["--dtype", "float16"]])
def test_it_catches_and_names_a_mistake(cli, port, dtypes):
    source = """
        from tensorparity_numpy import decoder

        def rope(x, positions, base, rotary_dim, interleaved):
            return decoder.rope(x, positions, 10_000.0, rotary_dim, interleaved)
    """
    run = cli("run", "--quick", "-b", port(source), "-s", "rope", *dtypes)
    assert {result["cause"] for result in run.results if result["status"] == "mismatch"} == {"base-10000"}
    assert {result["dtype"] for result in run.results} == {dtypes[1] if dtypes else "float32"}


def test_the_cases_of_your_own_spec_are_chosen_on_the_spot(cli, port):
    spec = """
        from tensorparity_specs import Case, Mistake, Output, Spec

        SPEC = Spec(
            name="square",
            family="mine",
            summary="",
            inputs=lambda draw, size: {"x": draw.normal(size)},
            reference=lambda fp, x: fp(x * x),
            outputs=lambda x: Output(["item"]),
            cases=[Case(f"of-{size}", {"size": size}) for size in (9, 99, 999)],
            mistakes=[Mistake("cut", "", "", lambda fp, x: x * x * (np.arange(len(x)) < 64))],
        )
    """
    run = cli("run", "--quick", "-s", port(spec, "mine.py"), "-b", port("def square(x):\n    return x * x"))
    assert [(result["case"], result["status"]) for result in run.results] == [("square/of-99/float32", "pass")]


def test_a_whole_run_takes_these_cases_first(cli):
    flags = ["-b", "numpy", "-s", "gelu", "-s", "rope", "-j", 1]
    few = {result["case"] for result in cli("run", "--quick", *flags).results}
    events = map(json.loads, filter(None, (cli("run", *flags).folder / "journal.jsonl").read_text().splitlines()))
    assert set([event["result"]["case"] for event in events if "result" in event][: len(few)]) == few
