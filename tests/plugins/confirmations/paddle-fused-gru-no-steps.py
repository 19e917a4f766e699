import signal
import subprocess
import sys

CALL = """
import paddle
paddle.disable_signal_handler()
paddle.set_device("cpu")
layer = paddle.nn.GRU(3, 4)
layer.eval()
layer(paddle.ones([2, {steps}, 3]))
"""


def status(steps):
    return subprocess.run([sys.executable, "-I", "-c", CALL.format(steps=steps)], timeout=120).returncode


assert status(steps=1) == 0
assert status(steps=0) == -signal.SIGSEGV
