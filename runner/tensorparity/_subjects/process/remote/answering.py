"""What every server does around its work: a quick start, a time limit, and exceptions turned into replies."""

from __future__ import annotations

import contextlib
import faulthandler
import gc
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from typing import Any, Callable

from .adapter import Malformed, sendable


@contextlib.contextmanager
def starting() -> Iterator[None]:
    faulthandler.enable(2)
    # A framework's import makes a million objects that never die, and the collector would keep visiting them.
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def allow(seconds: float) -> None:
    # Just before the host gives up, write down where we are stuck.
    faulthandler.dump_traceback_later(seconds * 0.9, file=2)
    signal.alarm(int(seconds) + 30)  # for when the host is cut off and cannot end us


def answer(timeout: float, work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    allow(timeout)
    reply = timed(work, BaseException)  # sys.exit() and reading stdin are the function's errors too
    signal.alarm(0)
    faulthandler.cancel_dump_traceback_later()
    with contextlib.suppress(Exception):
        sys.stdout.flush()
    return reply


def timed(work: Callable[[], dict[str, Any]], caught: Any) -> dict[str, Any]:
    """The reply with its seconds. An exception of the `caught` kinds becomes a reply too."""
    started = time.perf_counter()
    try:
        reply = work()
    except Malformed as error:
        reply = {"outcome": "malformed", "message": sendable(f"returned {error}")}
    except caught as error:
        unsupported = isinstance(error, NotImplementedError)
        reply = {
            "outcome": "unsupported" if unsupported else "raised",
            "exception": type(error).__name__,
            "message": sendable(str(error).strip())[:2000],
            "log": "" if unsupported else _traceback(error),
        }
    return {**reply, "seconds": time.perf_counter() - started}


def _traceback(error: BaseException) -> str:
    frames = error.__traceback__
    while frames and (frames.tb_frame.f_globals.get("__package__") or "").startswith(str(__package__)):
        frames = frames.tb_next
    return sendable("".join(traceback.format_exception(type(error), error, frames)))[-4000:]
