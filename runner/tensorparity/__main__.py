import os
import sys

# `python -m` puts the working folder first, where a user's random.py or numpy/ would shadow the real one.
if sys.path and sys.path[0] in ("", os.getcwd()):
    del sys.path[0]

from tensorparity._cli import main

main()
