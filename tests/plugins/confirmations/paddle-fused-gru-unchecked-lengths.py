import signal
import subprocess
import sys

CALL = """
import paddle
paddle.disable_signal_handler()
paddle.set_device("cpu")
paddle.nn.{kind}(3, 4)(paddle.ones([2, 5, 3]), sequence_length=paddle.to_tensor([{length}, 5]))
"""

# Lengths this far out always reach unmapped memory; nearer ones only corrupt the heap.
CALLS = [
    ("GRU", 3, 0),
    ("GRU", 2**30, -signal.SIGSEGV),
    ("GRU", -(2**30), -signal.SIGSEGV),
    ("LSTM", 2**30, -signal.SIGSEGV),
]
for kind, length, status in CALLS:
    assert (
        subprocess.run([sys.executable, "-I", "-c", CALL.format(kind=kind, length=length)], timeout=120).returncode
        == status
    )
