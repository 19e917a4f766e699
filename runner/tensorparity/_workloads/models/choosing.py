"""Chooses a way to make each variation: one that the source takes, and as many targets as possible."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from tensorparity._judge.models import ties
from tensorparity._oracles.models.call import ModelCall
from tensorparity._oracles.models.noise import identical
from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.models.binding import first_row
from tensorparity._subjects.process.model import Arrays, Node
from tensorparity._workloads.models import kernels, values, variations
from tensorparity._workloads.models.candidate import Candidate
from tensorparity._workloads.models.variations import LARGER_VALUES, OTHER_SETTINGS, SMALLER_VALUES, VOCABULARY
from tensorparity_core.text import count
from tensorparity_reports.results.coverage import Gap

_MOST_TABLES = 8  # sizes that are tried for a vocabulary
_SEEKS_NAN = re.compile(
    r"is_?nan|is_?finite|nan_?to_?num|\bnan(mean|sum|med|max|min|std|var)|\b(\w+) ?[!=]= ?\2\b", re.I
)
_LARGE_COUNT = 1000  # past what 8 bits hold, and well within what float16 holds exactly
_SQUARABLE = 255.0  # float16 still holds the square of this, as a normalisation needs


@dataclass
class Chosen:
    inputs: dict[str, Arrays] = field(default_factory=dict)  # by the variation's name
    gaps: list[Gap] = field(default_factory=list)  # the variations that cannot be tried

    def add(self, name: str, ways: Iterable[Arrays], source: ModelOracle, candidates: Sequence[Candidate]) -> None:
        """A way that some target declares it does not take is kept for last."""
        put_off: list[tuple[int, Arrays]] = []
        offered = False
        for way in ways:
            source.pace(f"Choosing the inputs of {name}, after {count(len(self.inputs) + 1, 'case')}")
            offered = True
            if refusals := sum(candidate.refusal(way, name) is not None for candidate in candidates):
                put_off.append((refusals, way))
            elif source.takes(way):
                self.inputs[name] = way
                return
        put_off.sort(key=lambda item: item[0])
        for refusals, way in put_off:
            if refusals < len(candidates) and source.takes(way):
                self.inputs[name] = way
                return
        if put_off and put_off[-1][0] == len(candidates):
            self.gaps.append(Gap("case", name, str(candidates[0].refusal(put_off[-1][1], name)), False))
        elif offered:
            self.gaps.append(Gap("case", name, "the source does not take such inputs", False))


def choose(
    first: Arrays, source: ModelOracle, candidates: Sequence[Candidate], is_kernel: bool, dtypes: Sequence[str]
) -> dict[str, Chosen]:
    """By dtype, since float16 has less room for larger values."""
    cost = variations.Cost(first, variations.elements(first, source.first_outputs), source.is_small)
    common = Chosen()
    offered = variations.of(first, cost)
    if is_kernel:
        offered = {name: ways for name, ways in offered.items() if name not in kernels.REPLACED}
        offered |= kernels.of(first, source.first_outputs)
    for name, ways in offered.items():
        common.add(name, ways, source, candidates)
    if variations.LENGTH in common.inputs:  # a source of fixed length might take one token only by broadcasting it
        common.add(variations.ONE_TOKEN, variations.one_token(first), source, candidates)
    common.add(VOCABULARY, _across_vocabularies(source, first, cost), source, candidates)
    imputed = (way for way in values.missing(first) if source.answer(way) and _seeks_nan(source, first))
    common.add(variations.MISSING_VALUES, imputed, source, candidates)
    common.add(OTHER_SETTINGS, _with_settings(source, first, candidates), source, candidates)

    chosen: dict[str, Chosen] = {}
    for narrow in {dtype == "float16" for dtype in dtypes}:
        own = Chosen(dict(common.inputs), list(common.gaps))
        are_floats = is_kernel and all(array.dtype.kind == "f" for array in source.first_outputs.values())
        larger = (way for way in values.larger(first) if are_floats or not _saturates(source, way))
        own.add(
            variations.FAR_NEGATIVE,
            kernels.far_negative(first) if are_floats and not narrow else (),
            source,
            candidates,
        )
        own.add(LARGER_VALUES, _in_range(source, first, larger) if narrow else larger, source, candidates)
        own.add(SMALLER_VALUES, () if narrow else values.smaller(first), source, candidates)
        told = {*own.inputs, *(gap.name for gap in own.gaps)}
        why = "they might leave the range of float16" if narrow else "they would make the source's scores tie"
        scaled = {LARGER_VALUES: values.larger(first), SMALLER_VALUES: values.smaller(first)}
        own.gaps += [Gap("case", name, why, False) for name, ways in scaled.items() if name not in told and any(ways)]
        chosen |= {dtype: own for dtype in dtypes if (dtype == "float16") == narrow}
    return chosen


def _with_settings(source: ModelOracle, first: Arrays, candidates: Sequence[Candidate]) -> list[Arrays]:
    """All that the source answers steadily. A target that does not take an input has declared it fixed."""
    live = [candidate.loaded.side for candidate in candidates if not candidate.description.recorded]
    parts = {name: _vocabulary(source, first, name) or 2 for name in values.segments(first)}
    inputs = first
    for name, value in values.settings(first, parts).items():
        if any(name not in side.binding(first).dropped for side in live):
            once, twice = (source.answer(inputs | {name: value}) for _ in range(2))
            inputs = inputs | {name: value} if once and twice and identical(once, twice) else inputs
    return [] if inputs is first else [inputs]


def _seeks_nan(source: ModelOracle, first: Arrays) -> bool:
    """Whether it has an op for missing values. A source may also lose a NaN by chance, as argmax does."""
    trace = source.reference(first).trace
    return trace is not None and any(_SEEKS_NAN.search(f"{node.op} {node.call}") for node in trace.nodes)


def _saturates(source: ModelOracle, way: Arrays) -> bool:
    """Whether a source that picks by its scores gives equal ones, among which a correct target may pick otherwise."""
    before = source.first_outputs
    if not any(array.dtype.kind != "f" or any(ties.sorted_scores(array)) for array in before.values()):
        return False
    after = source.answer(way) or before
    rounded = [name for name, array in before.items() if array.dtype.kind == "f" and name in after]
    return any(np.unique(after[name]).size < 0.9 * np.unique(before[name]).size for name in rounded)


def _across_vocabularies(source: ModelOracle, first: Arrays, cost: variations.Cost) -> Iterator[Arrays]:
    """An input that shows no end of a table, such as a count, gets large values if the source takes them."""
    sizes = {name: _vocabulary(source, first, name) for name in values.ids(first)}
    known = {name: size for name, size in sizes.items() if size}
    seen = {name: int(first[name].max()) + 1 for name in sizes if name not in known}
    large = {name: min(max(_LARGE_COUNT, size), np.iinfo(first[name].dtype).max) for name, size in seen.items()}
    signed = [name for name, size in known.items() if _takes_as_unknown(source, first, name, size - 1)]
    for others in (large, seen, {}) if seen else ({},):
        for base in variations.with_room_for(first, known, cost) if known or others else ():
            yield values.across(base, known | others, signed)


def _takes_as_unknown(source: ModelOracle, inputs: Arrays, name: str, last: int) -> bool:
    """Whether the source gives negative ids its last row, as it does unknown ones.

    Most frameworks raise on them, count from the end or take the first row, and a correct port may do any of that.
    """
    answer = partial(_answer_to_id, source, inputs, name)
    if (negative := answer(-2)) is None:
        return False
    alike = [identical(negative, answer(number) or {}) for number in (-1, last, last - 1)]
    return alike == [True, True, False]


def _answer_to_id(source: ModelOracle, inputs: Arrays, name: str, number: int) -> Arrays | None:
    row = first_row(inputs) or inputs
    return source.answer(row | {name: np.full_like(row[name], number)})


def _vocabulary(source: ModelOracle, inputs: Arrays, name: str) -> int | None:
    """The size of the table that an input indexes: the source knows the id before it, and not that one.

    Some frameworks do not raise past the end. They give NaN, or the last row again.
    """
    if inputs[name].dtype.kind != "i":
        return None
    answer = partial(_answer_to_id, source, inputs, name)
    declared = [parameter.high for parameter in source.loaded.side.description.inputs if parameter.high]
    lengths = sorted({shape[0] for shape in source.weight_shapes if shape}, reverse=name in values.ids(inputs))
    limit = np.iinfo(inputs[name].dtype).max
    sizes = [size for size in dict.fromkeys([*declared, *lengths]) if max(inputs[name].max(), 1) < size <= limit]
    for size in sizes[:_MOST_TABLES]:
        if (last := answer(size - 1)) is None:
            continue
        past = answer(size)
        if past is None or (identical(past, last) and not identical(answer(size - 2) or last, last)):
            return size
    return None


def _in_range(source: ModelOracle, first: Arrays, ways: Iterable[Arrays]) -> Iterator[Arrays]:
    """Those on which each of the source's tensors stays small, or about as large as it is on the first inputs."""
    before = source.reference(first).trace
    for way in ways if before else ():
        if source.answer(way) is None or (trace := ModelCall(source.loaded.side, way).trace) is None or before is None:
            continue
        pairs = itertools.zip_longest(map(_peak, trace.nodes), map(_peak, before.nodes), fillvalue=0.0)
        if all(peak <= max(_SQUARABLE, 1.1 * usual) for peak, usual in pairs):
            yield way


def _peak(node: Node) -> float:
    return 0.0 if node.ranks is None else float(np.abs(node.ranks).max())
