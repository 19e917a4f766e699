import signal
import subprocess
import sys

CALL = """
import paddle
paddle.disable_signal_handler()
paddle.set_device("cpu")
paddle.nn.GRU(3, 4)(paddle.ones([2, 5, 3]), sequence_length=paddle.to_tensor([{length}, 5]))
"""

# Lengths this far out always reach unmapped memory; nearer ones only corrupt the heap.
for length, status in [(3, 0), (2**30, -signal.SIGSEGV), (-(2**30), -signal.SIGSEGV)]:
    assert subprocess.run([sys.executable, "-I", "-c", CALL.format(length=length)], timeout=120).returncode == status
