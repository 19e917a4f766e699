import signal
import subprocess
import sys

PACK = """
import tensorflow.compat.v1 as tf
from lingvo.core import ops

with tf.Graph().as_default(), tf.Session() as session:
    print(session.run(ops.pack_sequences([2, {length}, 3], [1, 2, 2], 0, 9, 7))[0].tolist())
"""


def pack(length):
    return subprocess.run([sys.executable, "-c", PACK.format(length=length)], capture_output=True, text=True)


assert pack(2**30).stdout.strip() == "[[1, 1, 2, 2, 2, 0, 0, 0, 0]]"  # the long example is dropped
assert pack(2**31 - 1).returncode == -signal.SIGSEGV
