import signal
import subprocess
import sys

CALL = """
import paddle
paddle.disable_signal_handler()
paddle.set_device("cpu")
layer = paddle.nn.{kind}(3, 4)
layer.eval()
layer(paddle.ones([2, {steps}, 3]))
"""


def status(steps, kind="GRU"):
    return subprocess.run([sys.executable, "-I", "-c", CALL.format(steps=steps, kind=kind)], timeout=120).returncode


assert status(steps=1) == 0
assert status(steps=0) == -signal.SIGSEGV
assert status(steps=0, kind="LSTM") == -signal.SIGSEGV
