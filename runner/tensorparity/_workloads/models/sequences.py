"""The cases in which a target gets a sequence in pieces, as it does when it generates. The source gets the whole."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from tensorparity._judge.models import figures
from tensorparity._judge.models.measuring import ModelPair
from tensorparity._locate.wrong_step import without_padding
from tensorparity._oracles.models import padding
from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.models.binding import first_row, is_structural
from tensorparity._subjects.process.answer import Died
from tensorparity._subjects.process.model import Arrays, Failed
from tensorparity._subjects.process.remote.models.sequences import Feeding
from tensorparity._workloads.models import masking, values, variations
from tensorparity._workloads.models.candidate import Candidate
from tensorparity._workloads.models.cases import ModelCase
from tensorparity_core.text import count
from tensorparity_reports.results.coverage import Gap

ABILITY = "start_sequence"
SECOND, GREEDY, CHUNKS, LONG = "second-sequence", "prompt-then-tokens", "in-chunks", "long-in-pieces"

# Each length is a prime, so that no other axis of a tensor has that size or a multiple of it.
_SHORT, _WITH_A_PROMPT, _LONG = (23, 13, 7), (23, 31, 41, 53), (8209, 4099, 2053, 1031, 521, 263, 131, 67, 37)
_STEPS = 12  # single tokens, at least
_UNDECLARED = 1031  # positions that are tried for a window that nobody has declared
_CHEAP, _AFFORDABLE = 2**35, 2**38  # weights times positions
_MOST_COMPARED = 2**22  # elements of the outputs


@dataclass
class Sequences:
    cases: dict[str, tuple[Arrays, Feeding]] = field(default_factory=dict)
    gaps: list[Gap] = field(default_factory=list)


def choose(first: Arrays, source: ModelOracle, candidates: Sequence[Candidate]) -> Sequences:
    fed, chosen = [candidate for candidate in candidates if candidate.loaded.side.can(ABILITY)], Sequences()
    if not (fed and _main(first)):
        return chosen

    def add(name: str, ways: Iterator[tuple[Arrays, Feeding]]) -> bool:
        source.pace(f"Choosing the inputs of {name}")
        why = "no such sequence suits both models"
        for inputs, feeding in ways:
            if all(refusals := [candidate.refusal(inputs, name) for candidate in fed]):
                why = str(refusals[0])
            elif _answers(source, inputs, feeding):
                chosen.cases[name] = inputs, feeding
                return True
        chosen.gaps.append(Gap("case", name, why, False))
        return False

    # The second sequence comes first, or a cache that is never emptied would spoil another case before it.
    whole = without_padding(first)
    if not add(SECOND, ((own, Feeding(_prompt(n, n // 3), after=1)) for own, n in _resized(whole, _SHORT))):
        return chosen
    short, feeding = chosen.cases[SECOND]
    if not _is_causal(source, short, feeding):
        return Sequences(gaps=[Gap("case", "any in pieces", "the source looks ahead, so it needs the whole", False)])
    length = feeding.length
    add(GREEDY, iter([*_greedy(first, source), (short, feeding._replace(after=0))]))
    add(CHUNKS, iter([(short, Feeding([length // 4, length // 3, 1, length - length // 4 - length // 3 - 1]))]))
    if left := _left_padded(short):
        add(masking.LEFT_PADDED_IN_PIECES, iter([(left, Feeding(_prompt(length, length // 2)))]))
    limits = {limit for own in (source.loaded, *(own.loaded for own in fed)) for limit in own.side.description.limits}
    longest = chosen.cases[LONG][1].length if add(LONG, _long(whole, source, length, limits)) else length
    for limit in sorted(limit for limit in limits if limit >= longest):
        why = f"a window or a rotary limit lies there, and the longest sequence has {longest:,}"
        chosen.gaps.append(Gap("case", f"more than {limit:,} positions", why, False))
    return chosen


def without_later_chunks(case: ModelCase) -> ModelCase | None:
    """The long case for a target that takes only a prompt and single tokens."""
    if case.inputs != LONG or not case.feeding or case.feeding.pieces[1] == 1:
        return None
    length = case.feeding.length
    return replace(case, feeding=case.feeding._replace(pieces=_prompt(length, length - _STEPS)))


def greedy_note(both: ModelPair, namer: figures.Namer) -> list[str]:
    """The sequence goes on from its prompt as the source would, so the first other top token is where texts part."""
    assert both.target.side.feeding
    prompt, name = both.target.side.feeding.pieces[0], _scores(both.values, both.source.inputs)
    if name is None or name not in both.outputs or both.outputs[name].shape != both.values[name].shape:
        return []
    right, own = both.values[name][0, prompt - 1 :], both.outputs[name][0, prompt - 1 :]
    if not np.array_equal(right[:-1].argmax(axis=1), both.source.inputs[_main(both.source.inputs) or ""][0, prompt:]):
        return []
    parted = np.flatnonzero(right.argmax(axis=1) != own.argmax(axis=1))
    if not parted.size:
        return [f"Its greedy text is the source's for all {len(right)} tokens that were tried."]
    first, second = namer([int(scores[parted[0]].argmax()) for scores in (right, own)], right.shape[1])
    return [f"Its greedy text parts from the source's after {count(int(parted[0]), 'token')}: {second} for {first}."]


def _main(inputs: Arrays) -> str | None:
    """The input that holds the sequence. An encoder's inputs stay whole."""
    names = [name for name, array in inputs.items() if array.ndim > 1 and array.size and not is_structural(name)]
    return min(names, key=lambda name: not name.startswith("decoder"), default=None)


def _prompt(length: int, prompt: int) -> list[int]:
    return [prompt, *[1] * (length - prompt)]


def _resized(inputs: Arrays, lengths: Sequence[int]) -> Iterator[tuple[Arrays, int]]:
    is_decoder = (_main(inputs) or "").startswith("decoder")
    along = {name: array for name, array in inputs.items() if name.startswith("decoder") or not is_decoder}
    for length in lengths:
        resized = variations.with_length(along, 1, length)
        if all(array.shape.count(length) <= (name in along) for name, array in (inputs | resized).items()):
            yield inputs | next(values.others(resized), resized), length


def _answers(source: ModelOracle, inputs: Arrays, feeding: Feeding) -> bool:
    try:
        return source.fits(inputs) and bool(source.reference(inputs, feeding).answer.outputs)
    except (Failed, Died):
        return False


def _is_causal(source: ModelOracle, inputs: Arrays, feeding: Feeding) -> bool:
    name, reference = _main(inputs) or "", source.reference(inputs, feeding)
    changed = inputs[name].copy()
    changed[:, -2:] = changed.max() - changed[:, -2:] + changed.min()
    if (again := source.answer(inputs | {name: changed})) is None:
        return False
    before = [(array[:, :-2], again[own][:, :-2]) for own, array in reference.answer.outputs.items()]
    return all(np.allclose(a, b, rtol=1e-4, atol=1e-4 * np.abs(a).mean(), equal_nan=True) for a, b in before)


def _scores(outputs: Arrays, inputs: Arrays) -> str | None:
    """The output that scores the next token."""
    ids = inputs[_main(inputs) or ""]
    if ids.dtype.kind != "i" or ids.ndim != 2:
        return None
    scores = [name for name, array in outputs.items() if figures.are_scores(name, array) and array.ndim == 3]
    return next((name for name in scores if outputs[name].shape[2] > ids.max()), None)


def _greedy(first: Arrays, source: ModelOracle) -> Iterator[tuple[Arrays, Feeding]]:
    """The first row's real tokens, and then the source's top token after each."""
    row, name = first_row(first) or first, _main(first) or ""
    hidden = padding.hidden(row)
    prompt = row[name][:, ~hidden[0]] if hidden is not None and hidden.shape == row[name].shape else row[name]
    prompt = prompt[:, : _WITH_A_PROMPT[-1] - _STEPS]
    size = prompt.shape[1]
    for inputs, length in _resized(without_padding(row), [n for n in _WITH_A_PROMPT if n >= size + _STEPS][:1]):
        ids = inputs[name] = inputs[name].copy()
        ids[:, :size] = prompt
        for position in range(size, length):
            source.pace(f"Generating the source's text: {position - size} of {length - size} tokens")
            outputs = source.answer(inputs) or {}
            if (scores := _scores(outputs, inputs)) is None:
                return
            ids[:, position] = outputs[scores][:, position - 1].argmax(axis=1)
        yield inputs, Feeding(_prompt(length, size))


def _left_padded(inputs: Arrays) -> Arrays | None:
    if (_main(inputs) or "").startswith("decoder"):
        return None
    return next(masking.variations(inputs).get(masking.LEFT_PADDED, iter(())), None)


def _long(inputs: Arrays, source: ModelOracle, short: int, limits: set[int]) -> Iterator[tuple[Arrays, Feeding]]:
    """Past each limit that a model declares and that can be afforded, or else as long as is cheap."""
    weights = source.size
    past = [min((n for n in _LONG if n > limit + 2), default=0) for limit in limits]
    cheap = [length for length in _LONG if length <= _UNDECLARED and length * weights <= _CHEAP] or _LONG[-1:]
    lengths = sorted({*cheap, *(length for length in past if 0 < length * weights <= _AFFORDABLE)}, reverse=True)
    width = sum(math.prod(array.shape[2:]) for array in source.first_outputs.values() if array.ndim > 1)
    for base in filter(None, (first_row(inputs), inputs)):
        for own, length in _resized(base, [length for length in lengths if length > short]):
            chunks = [length // 2, length - length // 2 - _STEPS]
            yield own, Feeding([*chunks, *[1] * _STEPS], _kept(length, _MOST_COMPARED // max(width, 1)))


def _kept(length: int, most: int) -> list[int] | None:
    """The single tokens, those around each power of two, and others evenly."""
    if length <= most:
        return None
    edges = [2**power + step for power in range(5, 14) for step in (-1, 0, 1)]
    chosen = {*range(length - _STEPS, length), length // 2, *edges, *range(0, length, length // max(most // 2, 1) + 1)}
    return sorted(position for position in chosen if position < length)
