"""The cases as ordinary pytest items, for a plugin author's own suite."""

import os
from collections.abc import Callable, Sequence

import pytest

from tensorparity._authoring.items import CaseRunner
from tensorparity._execution.planning.options import Selection
from tensorparity_specs.internal.suite import Instance

__all__ = ["conformance"]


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
