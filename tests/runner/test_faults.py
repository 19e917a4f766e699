"""Whatever a backend does to its process, it loses that case only, and nothing is left running."""

import os
import resource
import signal

import psutil
import pytest

VICTIM = "sequence_mask/many-sequences/int64"
PORT = """
import ctypes, os, signal, subprocess, sys, time

def sequence_mask(lengths, maxlen):
    if len(lengths) == 67 and lengths.dtype == np.int64:
        {fault}
    return np.arange(lengths.max(initial=0) if maxlen is None else maxlen) < lengths[:, None]
"""
CHILD = "subprocess.Popen(['sleep', '600'], start_new_session=True)"


@pytest.mark.parametrize(
    ("fault", "status", "evidence"),
    [
        ("ctypes.string_at(0)", "crash", "SIGSEGV"),
        ("print('last words', flush=True); os.abort()", "crash", "last words"),
        ("os._exit(0)", "crash", "exited with status 0"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "crash", "SIGKILL"),
        ("os.fork() or time.sleep(600); ctypes.string_at(0)", "crash", "SIGSEGV"),
        (f"{CHILD}; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(600)", "timeout", "my_port.py"),
        ("ctypes.PyDLL(None).sleep(600)", "timeout", "no answer in 2 s"),
        ("sys.exit(0)", "error", "SystemExit"),
        ("input()", "error", "EOFError"),
        ("raise ValueError('odd \\udc80 text')", "error", "odd ? text"),
        ("return object()", "mismatch", "expected one array"),
        ("return np.broadcast_to(True, (2**20, 2**20))", "mismatch", "above the limit"),
        (f"{CHILD}; os.write(1, b'x' * 10**7); print('y' * 10**7)", "pass", ""),
    ],
)
def test_a_fault_costs_one_case(cli, port, tmp_path, fault, status, evidence, survivors):
    run = cli(
        "run",
        "-b",
        port(PORT.format(fault=fault)),
        "-s",
        "sequence_mask",
        "--timeout",
        2,
        env={"MARKER": str(tmp_path)},
    )
    victim = run.result(VICTIM)
    assert (victim["status"], run.status) == (status, int(status != "pass"))
    assert evidence in victim.get("message", "") + victim.get("log", "")
    assert {result["status"] for result in run.results if result != victim} == {"pass", "observed"}
    assert not run.report["backends"][0]["incidents"]
    assert not survivors()


def test_a_crash_that_does_not_recur_is_the_backends_and_not_the_cases(cli, port):
    run = cli(
        "run",
        "-b",
        port(PORT.format(fault="os.path.exists('once') or (open('once', 'w'), os.abort())")),
        "-s",
        "sequence_mask",
    )
    assert run.status == 1
    assert run.result(VICTIM)["status"] == "pass"
    assert [(i["case"], i["status"]) for i in run.report["backends"][0]["incidents"]] == [(VICTIM, "crash")]


def test_odd_input_cannot_spoil_ordinary_cases(cli, port):
    source = """
        spoiled = False

        def equal(x, y):
            global spoiled
            spoiled |= np.shape(x) != np.shape(y)
            return x == y

        def not_equal(x, y):
            return x == y if spoiled and x.shape != (3, 4) else x != y
    """
    run = cli("run", "-b", port(source), "-s", "equal", "-s", "not_equal")
    assert run.status == 0


def test_a_spec_that_always_dies_is_given_up_and_the_others_run(cli, port):
    source = "import os\ndef equal(x, y): os.abort()\ndef not_equal(x, y): return x != y"
    run = cli("run", "-b", port(source), "-s", "equal", "-s", "not_equal")
    assert run.status == 1
    assert run.statuses["crash"] == 6
    assert {r["status"] for r in run.results if r["spec"] == "equal"} <= {"crash", "not_run", "unsupported"}
    assert run.result("not_equal/neighbours/float32")["status"] == "pass"


def test_a_hang_on_import_ends(cli, port, tmp_path, survivors):
    variables = {"TENSORPARITY_STARTUP_TIMEOUT": "2", "MARKER": str(tmp_path)}
    run = cli("run", "-b", port("import time; time.sleep(600)"), "-s", "equal", "--timeout", 1, env=variables)
    assert run.status == 2
    assert "While starting" in run.text
    assert not survivors()


@pytest.fixture
def stuck_run(spawn, port, tmp_path, wait_until):
    """A run whose port is hanging in one case, the first time only."""

    def start(jobs):
        fault = f"os.path.exists('stuck') or ({CHILD}, open('stuck', 'w').write(str(os.getppid())), time.sleep(600))"
        flags = "-b", port(PORT.format(fault=fault)), "-b", "numpy", "-s", "sequence_mask", "-j", jobs
        process = spawn("run", *flags, "--timeout", 600, env={"MARKER": str(tmp_path)})
        wait_until(lambda: (tmp_path / "stuck").exists() and (tmp_path / "stuck").read_text())
        return process

    return start


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_an_interrupted_run_reports_what_ran(stuck_run, read_run, tmp_path, number, jobs, survivors):
    process = stuck_run(jobs)
    process.send_signal(number)
    run = read_run(process)
    assert run.status == 130
    assert run.report["interrupted"]
    assert run.result(VICTIM, "my_port")["status"] == "not_run"
    assert any(r["status"] == "pass" for r in run.results if r["backend"] == "my_port")
    assert not survivors()


@pytest.mark.parametrize("jobs", [1, 2])
def test_a_killed_runner_leaves_no_process_and_keeps_its_journal(stuck_run, tmp_path, jobs, survivors, wait_until):
    stuck_run(jobs).kill()
    wait_until(lambda: not survivors())
    assert '"status":"pass"' in (tmp_path / "tensorparity-report" / "journal.jsonl").read_text()


def test_a_killed_worker_loses_no_result(stuck_run, read_run, tmp_path, survivors):
    process = stuck_run(2)
    guard = psutil.Process(int((tmp_path / "stuck").read_text()))
    os.kill(guard.ppid(), signal.SIGKILL)
    run = read_run(process)
    assert run.status == 0, run.text
    assert len({(result["backend"], result["case"]) for result in run.results}) == len(run.results)
    assert not survivors()


def test_two_runs_cannot_share_a_folder(stuck_run, cli):
    stuck_run(1)
    run = cli("run", "-b", "numpy", "-s", "equal")
    assert run.status == 2
    assert "Another run is writing" in run.text


def test_a_backend_that_always_dies_is_given_up_and_the_others_run(cli, port):
    run = cli(
        "run",
        "-b",
        port("import os\nequal = not_equal = equal_count = lambda **_: os.abort()"),
        "-b",
        "numpy",
        "-k",
        "equal",
        "--family",
        "masking",
        "-j",
        1,
    )
    assert run.statuses["crash"] == 12
    assert {r["status"] for r in run.results if r["backend"] == "my_port"} <= {"crash", "not_run", "unsupported"}
    assert {r["status"] for r in run.results if r["backend"] == "numpy"} <= {"pass", "observed", "unsupported"}


def test_an_endless_flood_of_output_is_a_time_out(cli, port):
    run = cli(
        "run", "-b", port(PORT.format(fault="while True: os.write(1, b'flood' * 2000)")), "-k", VICTIM, "--timeout", 2
    )
    assert run.result(VICTIM)["status"] == "timeout"
    assert len(run.result(VICTIM).get("log", "")) <= 4000


@pytest.mark.parametrize("jobs", [1, 2])
def test_running_out_of_space_keeps_what_was_done(spawn, read_run, cli, jobs):
    # A limit on file size fails writes as a full disk does, and needs no privileges.
    flags = "run", "-b", "numpy", "--family", "packing", "-j", jobs
    process = spawn(*flags, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (30_000, 30_000)))
    full = read_run(process)
    assert full.status == 2
    assert "--resume" in full.text
    assert "Traceback" not in full.text
    kept = (full.folder / "journal.jsonl").read_text().splitlines()[-5:-1]
    resumed = cli("run", "--resume")
    assert resumed.status == 0, resumed.text
    assert set(kept) <= set((full.folder / "journal.jsonl").read_text().splitlines()) | {""}


def test_two_runs_at_once_share_an_empty_cache(spawn, tmp_path):
    variables = {"TENSORPARITY_CACHE": str(tmp_path / "cache é")}
    runs = [spawn("run", "-b", "numpy", "--family", "bert", "--out", f"out {n}", env=variables) for n in range(2)]
    outputs = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0], outputs
    assert len({frozenset(path.name for path in (tmp_path / f"out {n}" / "arrays").iterdir()) for n in range(2)}) == 1
