"""tensorparity bert, on a small model."""

import json
import signal
import subprocess
import sys

import numpy as np
import pytest
from playwright.sync_api import expect

TEXTS = ["The cat sat", "unaffable, running Café"]
TYPED = "--text", TEXTS[0], "--text", TEXTS[1], "--pair", "hello world"
TANH = "def bert(**a):\n    return right(**{**a, 'activation': 'gelu_tanh'})"


def test_texts_give_the_references_logits_and_every_layer(cli, tiny, logits):
    run = cli("bert", tiny.save(id2label={"0": "no", "1": "<b>maybe", "2": "yes"}), *TYPED, "-b", "numpy")
    assert run.status == 0, run.text
    np.testing.assert_allclose(
        logits(run)["numpy"], tiny.exact(tiny.ids(TEXTS, ["", "hello world"]))["logits"], atol=1e-5
    )
    (outcome,) = run.report["checkpoint"]["outcomes"]
    assert list(outcome["errors"]) == ["embedding", "layer_0", "layer_1", "sequence", "pooled", "logits", "probs"]
    for phrase in ("Logits in float32", "<b>maybe", "Error by layer", "0 of 2"):
        assert phrase in run.text
    assert "&lt;b&gt;maybe" in (run.folder / "report.html").read_text()
    assert "&lt;b&gt;maybe" in (run.folder / "summary.md").read_text()

    assert cli("run", "-b", "numpy", "-s", "equal").status == 0
    assert not (run.folder / "logits.json").exists()  # it would be taken for this run's


@pytest.mark.parametrize("pooler", [True, False])
def test_a_token_head_is_applied_to_the_sequence(cli, tiny, logits, pooler):
    model = tiny.save(tiny.weights if pooler else tiny.without("pooler"), architectures=["BertForTokenClassification"])
    run = cli("bert", model, "--text", TEXTS[0], "--text", TEXTS[1], "--max-length", 24, "-b", "numpy")
    sequence = tiny.exact(tiny.ids(TEXTS))["sequence"]
    expected = sequence @ tiny.weights["classifier.weight"].T + tiny.weights["classifier.bias"]
    np.testing.assert_allclose(logits(run)["numpy"], expected, atol=1e-5)
    assert run.report["checkpoint"]["outputs"] == ["embedding", "layer_0", "layer_1", "sequence"]


@pytest.mark.parametrize(("lacking", "last"), [(["classifier"], "pooled"), (["classifier", "pooler"], "sequence")])
def test_what_the_model_lacks_is_neither_shown_nor_a_pass(cli, tiny, logits, bert_port, lacking, last):
    only_logits = bert_port("def bert(**a):\n    return {'logits': right(**a)['logits']}")
    run = cli("bert", tiny.save(tiny.without(*lacking)), *TYPED, "-b", "numpy", "-b", only_logits)
    assert {r["backend"]: r["status"] for r in run.results} == {"numpy": "pass", "my_port": "unsupported"}
    assert run.status == 2
    assert list(run.report["checkpoint"]["outcomes"][0]["errors"])[-1] == last
    assert logits(run) == {}
    assert "Logits" not in run.text


def test_a_tanh_gelu_is_caught_named_in_every_batch_and_explained(cli, tiny, bert_port):
    tiny.rows(70)
    run = cli("bert", tiny.save(), "--inputs", "rows.npz", "-b", bert_port(TANH))
    assert run.status == 1
    assert [(r["case"], r["cause"], r["location"]["output"]) for r in run.results] == [
        (f"bert/rows-{rows}/float32", "tanh-gelu", "layer_0") for rows in ("0-31", "32-63", "64-69")
    ]
    assert 64 <= run.results[2]["location"]["index"]["row"] < 70
    assert run.report["checkpoint"]["outcomes"][0]["errors"]["embedding"] < 16

    explained = cli("explain", run.folder, "bert/rows-64-69/float32")
    assert "tanh-gelu" in explained.text, explained.text
    assert "input_ids=int64[1,32]" in explained.text
    (script,) = run.folder.glob("explain/*/repro.py")
    assert "FAILS" in subprocess.run([sys.executable, script], capture_output=True, text=True).stderr
    tiny.save({**tiny.weights, "classifier.bias": np.ones(3, np.float32)})
    assert "has changed since this run" in cli("explain", run.folder, "bert/rows-64-69/float32").text


def test_a_fault_in_one_late_row_is_not_lost(cli, tiny, bert_port):
    marked = tiny.rows(70)["input_ids"][66].tolist()
    source = f"""
def bert(**a):
    logits = right(**a)["logits"]
    logits[(a["input_ids"] == {marked}).all(axis=1)] *= -1
    return {{"logits": logits}}
"""
    run = cli("bert", tiny.save(), "--inputs", "rows.npz", "-b", bert_port(source))
    assert [(r["status"], r["cause"]) for r in run.results] == [("pass", None), ("pass", None), ("mismatch", None)]
    assert "at row 66" in run.results[2]["message"]
    assert [change["row"] for change in run.report["checkpoint"]["outcomes"][0]["changes"]] == [66]


def test_labels_that_half_precision_changes_are_listed_and_are_no_failure(cli, tiny, logits):
    weight = tiny.weights["classifier.weight"]
    weight[1:] = weight[0] * (1 + 2e-4 * np.random.default_rng(0).normal(size=(2, 16)))  # three labels in a near tie
    tiny.weights["classifier.bias"][:] = 0
    exact = tiny.exact(tiny.rows(40))["logits"]
    run = cli("bert", tiny.save(), "--inputs", "rows.npz", "-b", "numpy", "--dtype", "float16", "--dtype", "float64")
    assert run.statuses == {"pass": 4}
    half, double = run.report["checkpoint"]["outcomes"]
    changed = np.flatnonzero(np.argmax(logits(run)["numpy"], axis=1) != exact.argmax(axis=1)).tolist()
    assert [change["row"] for change in half["changes"]] == changed != []
    assert (half["changed_rows"], double["changed_rows"]) == (len(changed), 0)
    assert "Labels that change" in run.text


def test_a_backends_own_tokenizer_is_reported_apart(cli, tiny, bert_port):
    source = """
bert = right
def bert_tokenize(text_a, text_b, vocab, max_length, lower_case):
    ids = np.zeros((len(text_a), max_length), int)
    for row, text in enumerate(text_a):
        words = ["[CLS]", *text.split(), "[SEP]"]
        ids[row, : len(words)] = [vocab.index(word if word in vocab else "[UNK]") for word in words]
    return {"input_ids": ids, "input_mask": (ids > 0) * 1, "segment_ids": 0 * ids}
"""
    run = cli("bert", tiny.save(), "--text", "the cat", "--text", "the cats", "-b", bert_port(source))
    assert run.status == 0
    (outcome,) = run.report["checkpoint"]["tokenizers"]
    assert (outcome["rows"], outcome["differing"]) == (2, 1)
    assert outcome["examples"] == [
        {
            "row": 1,
            "text": "the cats",
            "token": 2,
            "expected": "[CLS] the cat ##s [SEP]",
            "actual": "[CLS] the [UNK] [SEP]",
        }
    ]


LOGGING = """
import atexit, os, psutil
def log(line):
    with open("calls.log", "a") as file:
        print(line, file=file)
def to_native(array, dtype, device):
    if array.shape == (3, 16):
        others = [int(line.split()[1]) for line in open("calls.log")] if os.path.exists("calls.log") else []
        log(f"classifier {os.getpid()} {sum(map(psutil.pid_exists, others))}")
    return array
bert = right
"""


@pytest.mark.parametrize(("memory", "overlap"), [(100, True), (0.1, False)])
def test_weights_arrive_once_and_backends_take_turns_when_memory_is_short(cli, tiny, bert_port, memory, overlap):
    tiny.rows(100)
    ports = "-b", bert_port(LOGGING, "one.py"), "-b", bert_port(LOGGING, "two.py")
    run = cli("bert", tiny.save(), "--inputs", "rows.npz", *ports, "--memory", memory, "-j", 1)
    assert run.statuses == {"pass": 8}
    lines = (tiny.folder / "calls.log").read_text().splitlines()
    assert [line.split()[2] for line in lines] == ["0", str(int(overlap))]
    assert [(pair["backends"], pair["cases"]) for pair in run.report["pairs"]] == [(["one", "two"], 4)]


def test_an_answer_near_the_limit_is_judged_in_the_full_noise_however_many_batches_there_are(cli, tiny, bert_port):
    source = "def bert(**a):\n    return {'logits': right(**a)['logits'] * np.float32(1 + 3e-5)}"
    ratios = []
    for rows in (32, 64):
        ids = {name: array[:rows] for name, array in tiny.rows(64).items()}
        np.savez(tiny.folder / "rows.npz", **ids)
        run = cli("bert", tiny.save(), "--inputs", "rows.npz", "-b", bert_port(source), "-b", "numpy")
        ratios.append([run.result("bert/rows-0-31/float32", name)["error_ratio"] for name in ("my_port", "numpy")])
    (wrong_alone, right_alone), (wrong_among_others, right_among_others) = ratios
    assert wrong_alone == wrong_among_others > 10
    assert right_alone != right_among_others < 5  # which took only the first samples


def test_a_port_that_writes_into_the_weights_fails_without_spoiling_later_batches(cli, tiny, bert_port):
    tiny.rows(40)
    source = "def bert(**a):\n    result = right(**a)\n    a['weights']['pooler.dense.bias'] += 1\n    return result"
    run = cli("bert", tiny.save(), "--inputs", "rows.npz", "-b", bert_port(source))
    assert [(r["symptom"], r["error_ratio"] < 16) for r in run.results] == [("changed-input", True)] * 2


def test_a_crash_costs_one_batch(cli, tiny, bert_port, logits):
    marked = tiny.rows(70)["input_ids"][32].tolist()
    source = (
        f"import os\ndef bert(**a):\n    return os.abort() if a['input_ids'][0].tolist() == {marked} else right(**a)"
    )
    run = cli("bert", tiny.save(), "--inputs", "rows.npz", "-b", bert_port(source))
    assert [result["status"] for result in run.results] == ["pass", "crash", "pass"]
    assert [row is None for row in logits(run)["my_port"]] == [32 <= row < 64 for row in range(70)]


def test_ctrl_c_reports_the_batches_that_are_done(tiny, bert_port, spawn, read_run, wait_until, survivors):
    tiny.rows(40)
    source = """
import pathlib, time
def bert(**a):
    if len(a["input_ids"]) == 8:
        pathlib.Path("stuck").touch()
        time.sleep(600)
    return right(**a)
"""
    flags = "--inputs", "rows.npz", "-b", bert_port(source)
    process = spawn("bert", tiny.save(), *flags, env={"MARKER": str(tiny.folder)})
    wait_until((tiny.folder / "stuck").exists)
    process.send_signal(signal.SIGINT)
    run = read_run(process)
    assert (run.status, [result["status"] for result in run.results]) == (130, ["pass", "not_run"])
    wait_until(lambda: not survivors())


def test_runs_of_one_model_merge_and_others_do_not(cli, tiny, bert_port):
    model = tiny.save()
    cli("bert", model, *TYPED, "-b", "numpy", "--out", "a")
    cli("bert", model, *TYPED, "-b", bert_port(TANH), "--out", "b")
    cli("bert", model, "--text", "cat", "-b", "numpy", "--out", "c")
    merged = cli("merge", "a", "b", "--out", "both")
    assert {outcome["backend"] for outcome in merged.report["checkpoint"]["outcomes"]} == {"numpy", "my_port"}
    assert merged.report["pairs"][0]["error_ratio"] > 16
    assert json.loads((merged.folder / "logits.json").read_text()).keys() == {"numpy", "my_port"}
    assert "different checkpoints or texts" in cli("merge", "a", "c", "--out", "mixed").text


def test_a_port_that_skips_batches_is_incomplete(cli, tiny, bert_port):
    tiny.rows(40)
    source = """
def bert(**a):
    if len(a["input_ids"]) > 10:
        raise NotImplementedError("too many rows")
    return {"logits": right(**a)["logits"], "sequnce": a["input_ids"]}
"""
    run = cli("bert", tiny.save(), "--inputs", "rows.npz", "-b", bert_port(source), "-b", "numpy")
    assert run.status == 2
    for phrase in ("INCOMPLETE: my_port did not check bert/rows-0-31/float32", "too many rows", "returns 'sequnce'"):
        assert phrase in run.text


def test_an_accepted_failure_does_not_excuse_another_model(cli, tiny, bert_port):
    flags = *TYPED, "-b", bert_port(TANH), "-b", bert_port(TANH, "twin.py")
    run = cli("bert", tiny.save(), *flags)
    assert [result["cause"] for result in run.results] == ["tanh-gelu"] * 2
    cli("accept", run.folder)
    assert cli("bert", tiny.save(), *flags).status == 0
    assert cli("bert", tiny.save(layer_norm_eps=1e-11), *flags).status == 1


def test_each_label_of_a_multi_label_model_counts(cli, tiny, bert_port):
    exact = tiny.exact(tiny.rows(1))["logits"][0]
    source = (
        f"def bert(**a):\n    return {{'logits': right(**a)['logits'] * np.float32(np.arange(3) != {exact.argmin()})}}"
    )
    tiny.weights["classifier.bias"] += np.float32(1 - exact.min())  # all three are above 0
    model = tiny.save(problem_type="multi_label_classification")
    run = cli("bert", model, "--inputs", "rows.npz", "-b", bert_port(source))
    (change,) = run.report["checkpoint"]["outcomes"][0]["changes"]
    assert (change["expected"], change["margin"]) == ("0, 1, 2", pytest.approx(1))


def test_somebody_elses_logits_are_never_replaced(cli, tiny):
    (tiny.folder / "out").mkdir()
    (mine := tiny.folder / "out" / "logits.json").write_text("[1]")
    assert cli("bert", tiny.save(), "-b", "numpy", "--out", "out").status == 2
    assert cli("run", "-b", "numpy", "-s", "equal", "--out", "out").status == 0
    assert json.loads(mine.read_text()) == [1]


def test_explain_asks_for_no_output_that_the_model_lacks(cli, tiny, bert_port):
    only_sequence = bert_port("def bert(**a):\n    return {'sequence': right(**a)['sequence'] * np.float32(1.01)}")
    run = cli("bert", tiny.save(tiny.without("classifier")), *TYPED, "-b", only_sequence)
    explained = cli("explain", run.folder, run.results[0]["case"])
    assert "lacks" not in explained.text
    shown = subprocess.run(explained.stdout.splitlines()[-1], shell=True, capture_output=True, text=True)
    assert "times the noise" in shown.stdout
    assert "logits" not in shown.stdout


STOPS_ONCE = """
import os, time
def bert(**a):
    with open("calls", "a") as calls:
        calls.write(".")
    if os.path.getsize("calls") == 2:
        time.sleep(600)
    return right(**a)
"""


def test_a_resumed_run_repeats_no_batch_and_gives_the_report_of_a_whole_one(
    cli, tiny, bert_port, spawn, read_run, wait_until, logits
):
    tiny.rows(70)
    command, calls = ("bert", tiny.save(), "--inputs", "rows.npz", "-b", bert_port(STOPS_ONCE)), tiny.folder / "calls"
    process = spawn(*command)
    wait_until(lambda: calls.exists() and calls.stat().st_size == 2)
    process.send_signal(signal.SIGINT)
    assert read_run(process).statuses == {"pass": 1, "not_run": 2}
    assert "unfinished run of `tensorparity bert`" in cli("run", "--resume").stderr

    resumed = cli(*command, "--resume")
    assert (resumed.statuses, calls.stat().st_size) == ({"pass": 3}, 4)
    whole = cli(*command, "--out", "whole")
    assert (resumed.report["checkpoint"], logits(resumed)) == (whole.report["checkpoint"], logits(whole))

    tiny.save({**tiny.weights, "classifier.bias": np.ones(3, np.float32)})
    assert logits(cli(*command, "--resume")) != logits(whole)
    assert calls.stat().st_size == 10


def test_the_page_of_a_checkpoint(cli, tiny, bert_port, open_page):
    wrong = bert_port("def bert(activation, **a):\n    return right(activation='gelu_tanh', **a)")
    run = cli("bert", tiny.save(), "--text", "a <b>bold</b> cat", "-b", "numpy", "-b", wrong)
    page = open_page(run.folder / "report.html")
    expect(page.locator(".problem td")).to_contain_text(["my_port in bert", "tanh-gelu", "Use the erf form"])
    expect(page.locator("#model")).to_contain_text("a <b>bold</b> cat")
    expect(page.locator("#model td.new").first).to_be_visible()
    page.get_by_role("link", name="tanh-gelu").click()
    expect(page.get_by_role("dialog")).to_contain_text("Where layer_0 differs")
