"""Checking a kernel or a layer from a unit test."""

import os
import random
import re
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from tensorparity._api import StrPath, conduct_quietly
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process.arguments import Arguments, Bound
from tensorparity._workloads.models.inputs import InputFlags
from tensorparity._workloads.models.request import ModelRequest
from tensorparity_core.errors import UsageError
from tensorparity_reports.renderings.terminal.summary import why_not_passed
from tensorparity_reports.results.model import Report
from tensorparity_reports.results.verdict import exit_status

Inputs = Mapping[str, Any] | Sequence[Any]
_SEARCH_SECONDS = 20.0
_FLAG = re.compile(r"--(dtype|min-snr|search-time)(\s+(?=b?float|DB|-?\d))?")


def assert_same(
    source: object,
    target: object,
    inputs: Inputs | Sequence[Inputs],
    *,
    gradients: bool | None = None,
    dtype: object = None,
    seed: int = 0,
    out: StrPath | None = None,
    skip: Collection[str] = (),
    min_snr: float | None = None,
    search_time: float = _SEARCH_SECONDS,
    trace: bool = False,
) -> Report:
    """Raises an AssertionError with the place, cause and fix, unless the target computes what the source does.

    `inputs` is a dict or a tuple of arguments, or a list of those. Gradients are checked if `gradients` is true, or
    if it is None and an input requires them. `skip` names variations that the target is not made for. With `trace`,
    the report has every layer's error even if the target passes.

    Both models run in this process, and everything is left as it was. Raises UsageError for what cannot be checked.
    """
    __tracebackhide__ = True
    is_several = isinstance(inputs, list) and inputs and all(isinstance(own, Mapping | tuple) for own in inputs)
    named = None if dtype is None else str(getattr(dtype, "name", getattr(dtype, "__name__", dtype))).rpartition(".")[2]
    options = {
        "dtypes": named and [named.lower()],
        "seed": seed,
        "out": out,
        "search_time": search_time,
        "config": None,
    }
    for own in inputs if is_several else [inputs]:
        try:
            report = _check(source, target, own, gradients, options, skip, min_snr, trace)
        except UsageError as error:
            raise UsageError(str(error)) from None
        if exit_status(report):
            raise AssertionError(_FLAG.sub(_as_argument, why_not_passed(report)))
    return report


def _as_argument(flag: re.Match[str]) -> str:
    """Messages advise the command's flags."""
    return flag[1].replace("-", "_") + ("=" if flag[2] else "")


def _check(
    source: object,
    target: object,
    inputs: Any,
    gradients: bool | None,
    options: Mapping[str, Any],
    skip: Collection[str],
    min_snr: float | None,
    trace: bool,
) -> Report:
    source, target = (getattr(own, "apply", own) if isinstance(own, type) else own for own in (source, target))
    served = {loader.module: loader.frameworks for loader in registry.installed().loaders.values()}
    arguments = Arguments(inputs if isinstance(inputs, Mapping | tuple | list) else (inputs,), source, served)
    wanted = arguments.wanting_gradients
    gradients = bool(wanted) if gradients is None else gradients
    first, second = (
        os.fspath(model) if isinstance(model, str | os.PathLike) else Bound(model, arguments, gradients)
        for model in (source, target)
    )
    request = ModelRequest(
        source=first,
        others=[second],
        given=InputFlags(sets=[arguments.arrays]),
        min_snr=min_snr,
        trace=trace,
        gradients=wanted if gradients else None,
        is_kernel=True,
        skipped=[skip] if isinstance(skip, str) else skip,
    )
    with _keeping_random_state(arguments), warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # inputs that we made up may overflow
        return conduct_quietly(request, {**options, "device": "cpu"}, {})


@contextmanager
def _keeping_random_state(arguments: Arguments) -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        for loader in arguments.loaders:
            stack.enter_context(loader.keeping_random_state())
        yield
