"""What `accept` records is one failure, at about one size."""

import shutil
import tomllib
from pathlib import Path

import pytest

FILE = "tensorparity-findings.toml"
PORT = """
from tensorparity_numpy import backend

def gelu(x):
    y = backend.gelu(x)
    {}

def sequence_mask(lengths, maxlen):
    y = backend.sequence_mask(lengths, maxlen)
    {}
"""
LARGER = "return y * y.dtype.type(1.01)"
SAME = [
    (LARGER, LARGER),
    ("return y.reshape(1, -1)",) * 2,
    ("return y + np.random.uniform(1, 2, y.shape).astype(y.dtype)",) * 2,
    (LARGER, "return y * y.dtype.type(1.012)"),
    ("raise ValueError('at 0x7f31, line 3')", "raise ValueError('at 0x7e02, line 4')"),
]
DIFFERENT = [
    ("return y.astype(float)", "return np.zeros((7, 7))"),
    ("return y.astype(float)", "return y.astype(float) * 1.01"),
    ("return y.astype(float)", "return y.astype(np.float16)"),
    (LARGER, "return np.full_like(y, 5)"),
    (LARGER, "return y * y.dtype.type(1.05)"),
    (LARGER, "return y * y.dtype.type(0.99)"),
    (LARGER, "return y * y.dtype.type(1.0003)"),
    (LARGER, "x += 1; return y * y.dtype.type(1.01)"),
    (LARGER, "return y * (1 + np.random.normal(0, 0.005, y.shape)).astype(y.dtype)"),
    ("y[0, 0] = 9; return y", "y[0, 0] = 9; return y * y.dtype.type(1.001)"),
    ("y *= 1.001; y[0, 0] = 9; return y", "y *= 1.01; y[0, 0] = 9; return y"),
    ("return y.reshape(1, -1)", "return y.reshape(1, -1) * 2"),
    ("return y.reshape(1, -1)", "return -y.reshape(1, -1)"),
    ("return -y", "return 0 * y"),
    ("return y[1:]", "return y[:, 1:]"),
    ("y[0, 0] = np.nan; return y", "y[0] = np.nan; return y"),
    ("y[0, 0] = np.nan; return y", "y[0, 0] = np.nan; return 2 * y"),
    ("x += 1; return y", "x += 1; return 2 * y"),
    ("raise ValueError('no erf here')", "raise ValueError('cannot broadcast')"),
]


@pytest.fixture
def run(cli, port):
    def run(body, *flags, case="gelu/matrix/float32"):
        return cli("run", "-b", port(PORT.format(body, body)), "-k", case, *flags)

    return run


@pytest.mark.parametrize(("accepted", "later"), SAME + DIFFERENT)
def test_only_the_accepted_failure_is_known(cli, run, accepted, later):
    assert run(accepted).status == 1
    cli("accept")
    assert run(later).status == int((accepted, later) in DIFFERENT)


def test_an_exact_failure_is_pinned_by_how_much_is_wrong(cli, run):
    case, one = "sequence_mask/wider/int64", "y[0, 0] ^= True; return y"
    run(one, case=case)
    cli("accept")
    assert [run(body, case=case).status for body in (one, "return ~y")] == [0, 1]


def test_another_seed_keeps_the_failure_known_and_a_worse_one_new(cli, run):
    run(LARGER, case="gelu/ and float32 and value")
    cli("accept")
    later = [LARGER, "return y * y.dtype.type(1.2)"]
    assert [run(body, "--seed", 7, case="gelu/ and float32 and value").status for body in later] == [0, 1]


def test_accepting_a_changed_failure_replaces_its_size(cli, run, tmp_path):
    for body in (LARGER, "return y * y.dtype.type(1.2)"):
        run(body)
        cli("accept")
    (entry,) = tomllib.loads((tmp_path / FILE).read_text())["finding"]
    assert len(entry["sizes"]) == len(entry["cases"]) == 1
    assert run(LARGER).status == 1


def test_an_entry_without_sizes_holds_with_a_warning_until_accept_adds_them(cli, run, tmp_path):
    run(LARGER)
    cli("accept")
    (tmp_path / FILE).write_text((tmp_path / FILE).read_text().partition("sizes = ")[0] + "# mine\n")
    lax = run("return np.full_like(y, 5)")
    assert lax.status == 0
    assert "accepts any wrong answer" in lax.text
    assert run(LARGER, "--strict").status == 1
    assert "Pinned the size of 1 case" in cli("accept").text
    assert "# mine" in (tmp_path / FILE).read_text()
    assert [run(body, "--strict").status for body in (LARGER, "return np.full_like(y, 5)")] == [0, 1]


def test_a_released_run_folder_can_be_accepted(cli, tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "released" / "first-format" / "run", tmp_path / "run")
    assert cli("merge", "run").status == 1
    cli("accept", "run")
    assert cli("merge", "run").status == 0
