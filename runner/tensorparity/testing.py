"""The cases and the checks of a loader as ordinary pytest items, for a plugin author's own suite."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from typing import Any, cast

import pytest

from tensorparity._authoring import loader_checks
from tensorparity._authoring.items import CaseRunner
from tensorparity._execution.planning.options import Selection
from tensorparity_specs.internal.suite import Instance

__all__ = ["conformance", "loader_conformance"]


def conformance(
    backend: str | os.PathLike[str],
    *,
    specs: Sequence[str] = (),
    keyword: str = "",
    dtypes: Sequence[str] = (),
    device: str = "cpu",
    mode: str | None = None,
    seed: int = 0,
    timeout: float = 30.0,
) -> Callable[..., None]:
    """A test with one item for each case: `test_acme = conformance("acme")`.

    `backend` is whatever -b takes. What is unsupported is skipped, and a known finding is an expected failure.
    """
    selection = Selection(specs=list(specs), keyword=keyword, dtypes=list(dtypes), seed=seed)
    runner = CaseRunner(os.fspath(backend), selection, device, timeout, mode)

    @pytest.mark.parametrize("case", runner.cases, ids=[instance.id for instance in runner.cases])
    def test(case: Instance, request: pytest.FixtureRequest) -> None:
        runner.check(case, request.config)

    return test


def loader_conformance(model: str | os.PathLike[str], inputs: Mapping[str, Any] | None = None) -> Callable[..., None]:
    """A test with one item for each part of a model loader's contract: `test_acme = loader_conformance("net.acme")`.

    `model` is a small float32 model of the loader's kind, named as for `compare`. Without `inputs`, they are drawn.
    """

    @cache
    def loaded(config: pytest.Config) -> Any:
        config.add_cleanup((stack := ExitStack()).close)
        return stack.enter_context(loader_checks.called(os.fspath(model), inputs))

    @pytest.mark.parametrize("check", loader_checks.CHECKS)
    def test(check: loader_checks.LoaderCheck, request: pytest.FixtureRequest) -> None:
        check(loaded(request.config))

    return cast(Callable[..., None], test)
