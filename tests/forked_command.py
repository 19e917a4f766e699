"""What conftest.py runs in a fork, in place of starting the command anew. It is given the names that follow."""

import os
import sys

from tensorparity._cli import main

given = globals()
os.chdir(given["cwd"])
os.environ.clear()
os.environ.update(given["variables"])
for descriptor, file in enumerate(given["outputs"], 1):
    os.dup2(os.open(file, os.O_WRONLY), descriptor)
sys.argv = ["tensorparity", *given["arguments"]]
main()
