"""Bad input gets one message with the next step, and the previous report stays."""

import pickle
import signal

import numpy as np
import pytest

X = np.ones((2, 24), "float32")

CASES = {
    "missing file": ("source.py sourse.py", "sourse.py does not exist. Did you mean 'source.py'?"),
    "missing export": ("source.py absent.onnx", "absent.onnx does not exist"),
    "missing function": ("source.py source.py:modle", "has no function modle(). Did you mean"),
    "raises on load": ("source.py raising.py", "no weights here"),
    "syntax": ("source.py syntax.py", "SyntaxError"),
    "returns nothing": ("source.py empty.py", "model() returns None. Return the model"),
    "pickle": ("source.py weights.pt", "is a pickle, which is refused"),
    "unknown kind": ("source.py notes.txt", "No plugin loads notes.txt"),
    "pointer": ("source.py pointer.onnx", "Git LFS pointer"),
    "input name": ("source.py source.py --inputs named.npz", "has no input named 'xs'. Did you mean 'x'?"),
    "input shape": ("source.py source.py --inputs shaped.npz", "(x [2, 7]): ValueError"),
    "input dtype": ("source.py source.py --inputs text.npz", "must hold numbers"),
    "pickled inputs": ("source.py source.py --inputs pickled.npz", "pickle"),
    "pickled dump": ("source.py pickled.npz", "pickles are refused"),
    "cut dump": ("source.py cut.npz", "truncated or damaged"),
    "other inputs": ("source.py other.npz", "was made from other inputs"),
    "nothing in common": ("source.py unrelated.py", "have no outputs in common"),
    "shape flag": ("source.py source.py --shape 2,24", "--shape takes NAME=DIMS"),
    "huge shape": ("source.py source.py --shape x=100000,100000,24", "limit"),
    "two kinds of input": ("source.py --shape x=2,24 --inputs named.npz", "Give one of them"),
    "text without a tokenizer": ("source.py --text hello", "need a Hugging Face model"),
    "dtype": ("source.py --dtype flaot16", "Did you mean 'float16'?"),
    "mode": ("source.py --mode jit", "compile"),
    "python": ("source.py --python other=python3", "none of these models"),
    "device": ("source.py --device cuda", "has no cuda device here"),
}


class Trap:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_each_gets_one_message_and_costs_no_report(cli, network, tmp_path):
    network("raising.py", "def model(): raise FileNotFoundError('no weights here')")
    network("syntax.py", "def model(:")
    network("empty.py", "def model(): pass")
    network("unrelated.py", "def model(): return lambda x: {'total': x.sum(), 'mean': x.mean()}")
    (tmp_path / "weights.pt").write_bytes(pickle.dumps(Trap()))
    (tmp_path / "notes.txt").write_text("words")
    (tmp_path / "pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    np.savez(tmp_path / "named.npz", xs=X)
    np.savez(tmp_path / "shaped.npz", x=X[:, :7])
    np.savez(tmp_path / "text.npz", x=np.array(["a"]))
    np.savez(tmp_path / "pickled.npz", x=np.array([Trap()], object))
    np.savez(tmp_path / "other.npz", x=np.ones((2, 5, 24), "float32"), output=np.ones((2, 5, 24), "float32"))
    (tmp_path / "cut.npz").write_bytes((tmp_path / "other.npz").read_bytes()[:500])

    def stored():
        return {path: path.read_bytes() for path in (tmp_path / "tensorparity-report").rglob("*") if path.is_file()}

    assert cli("compare", "source.py").status == 0
    before, wrong = stored(), {}
    for name, (words, message) in CASES.items():
        run = cli("compare", *words.split())
        if not (run.status == 2 and message in run.text and run.stderr.count("Error: ") <= 2 and stored() == before):
            wrong[name] = run.text
    assert wrong == {}
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("words", ["bert model.onnx --text hi", "run -b model.onnx"])
def test_other_commands_point_to_compare(cli, tmp_path, words):
    (tmp_path / "model.onnx").write_bytes(b"\x08\x09\x12\x07pytorch")
    run = cli(*words.split())
    assert run.status == 2
    assert "tensorparity compare" in run.text


def test_the_users_own_inputs_file_is_never_replaced(cli, network, tmp_path):
    np.savez(tmp_path / "inputs.npz", x=X)
    before = (tmp_path / "inputs.npz").read_bytes()
    assert "tensorparity did not write" in cli("compare", "source.py", "--out", ".").text
    assert (tmp_path / "inputs.npz").read_bytes() == before


@pytest.mark.parametrize("when", ["def model(): wait()", "def model(): return lambda x: wait() if len(x) == 3 else x"])
def test_an_interrupt_leaves_no_process(spawn, network, tmp_path, survivors, wait_until, when):
    slow = network("slow.py", f"def wait(): open('waiting', 'w').close(); __import__('time').sleep(99)\n{when}")
    process = spawn("compare", "source.py", slow, env={"MARKER": str(tmp_path)})
    wait_until((tmp_path / "waiting").exists)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate(timeout=30)[0]
    assert process.returncode == 130
    wait_until(lambda: not survivors())
