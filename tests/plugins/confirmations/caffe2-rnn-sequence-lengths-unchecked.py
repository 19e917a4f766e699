import signal
import subprocess
import sys

CALL = """
import resource

import numpy as np
from caffe2.python import core, workspace

resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
workspace.FeedBlob("values", np.ones({shape}, np.float32))
workspace.FeedBlob("lengths", np.array({lengths}, np.int32))
workspace.RunOperatorOnce(core.CreateOperator("{kind}", ["values", "lengths"], "result"))
"""


def status(kind, shape, lengths):
    return subprocess.run([sys.executable, "-I", "-c", CALL.format(kind=kind, shape=shape, lengths=lengths)]).returncode


assert status("PackRNNSequence", (3, 1), [2, 1]) == 0
# Each goes far enough to leave mapped memory.
assert status("PackRNNSequence", (1, 64), [2**20]) == -signal.SIGSEGV
assert status("PackRNNSequence", (1, 2**17), [-(2**30), 1]) == -signal.SIGSEGV
assert status("UnpackRNNSequence", (1, 1, 64), [2**20]) == -signal.SIGSEGV
assert status("UnpackRNNSequence", (2**20, 2, 16), [2**20, 1 - 2**20]) == -signal.SIGSEGV
