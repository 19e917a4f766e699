"""Counts the evidence that is left for a pass, once every excuse has taken its share."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from tensorparity._judge.comparison import shows_anything
from tensorparity_core.expected import Expectation, Expected
from tensorparity_reports.results.coverage import Coverage, Gap

_MOST_NAN = 0.75  # of an output's elements


def covered(expectation: Expectation, returned: Collection[str], gaps: Iterable[Gap]) -> Coverage:
    """`gaps` are those that the caller knows of. The outputs and elements that are NaN are added to them."""
    gaps, outputs, elements = list(gaps), [], 0
    left_out = {gap.name for gap in gaps if gap.part == "output"}
    for name, expected in expectation.outputs.items():
        if name not in returned or name in left_out:
            continue
        judged = True if expected.judged is None else expected.judged
        size = expected.value.size if expected.judged is None else int(np.count_nonzero(judged))
        finite = np.count_nonzero(np.isfinite(expected.value) & judged)
        nans = 0 if finite == size else int(np.count_nonzero(np.isnan(expected.value) & judged))
        if expected.noise is not None and size and not finite:
            gaps.append(Gap("output", name, f"{name} has no finite element, so there is nothing to compare", True))
        elif expected.noise is not None and nans > _MOST_NAN * size:
            gaps.append(Gap("output", name, f"nearly all of {name} is NaN, so there is little to compare", True))
        else:
            outputs.append(name)
            elements += size - nans
            gaps += [Gap("elements", name, "NaN on both sides", False, nans)] if nans else []
    return Coverage(outputs, elements, gaps)


def drowned(outputs: dict[str, Expected], dtype: str) -> Iterator[Gap]:
    """A hole for each rounded output in whose place zeros would have passed."""
    for name, expected in outputs.items():
        if expected.noise is not None and np.isfinite(expected.value).any() and not shows_anything(expected):
            why = f"zeros would pass too: {name} is too small beside its rounding noise in {dtype}"
            yield Gap("output", name, why, True)
