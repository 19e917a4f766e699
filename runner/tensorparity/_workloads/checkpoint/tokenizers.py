"""Where a backend's own tokenizer gives other ids than the ones that the model was run on."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from tensorparity._subjects.process.answer import Died, Subject
from tensorparity._workloads.checkpoint.rows import Rows
from tensorparity_core.array_files import Array
from tensorparity_core.text import one_line
from tensorparity_reports.results.model import Retokenized, TokenizerOutcome
from tensorparity_specs import Arithmetic, Spec

_MOST_EXAMPLES = 100
_CONTEXT = 3  # tokens shown before the first that differs, and twice as many from it on


def compare(backend: str, subject: Subject, spec: Spec, rows: Rows) -> TokenizerOutcome:
    compared, differing, examples = 0, 0, list[Retokenized]()
    problem = ""
    for numbers in _calls(rows):
        arguments = rows.call(numbers)
        expected = spec.reference(Arithmetic(), **arguments)
        try:
            answer = subject.call(spec, arguments)
        except Died as death:
            problem = str(death)
            break
        if answer.outcome != "returned":
            problem = f"{answer.exception}: {answer.message}" if answer.outcome == "raised" else answer.message
            break
        if any(name not in answer.outputs or answer.outputs[name].shape != a.shape for name, a in expected.items()):
            problem = "it does not return input_ids, input_mask and segment_ids in their shape"
            break
        unequal = np.any([answer.outputs[name] != array for name, array in expected.items()], axis=0)
        for index in np.flatnonzero(unequal.any(axis=1)).tolist():
            differing += 1
            at = int(unequal[index].argmax())
            sides = [_excerpt(rows, outputs, index, at) for outputs in (expected, answer.outputs)]
            if len(examples) < _MOST_EXAMPLES:
                row = numbers[index]
                examples.append(Retokenized(row=row, text=rows.text(row), token=at, expected=sides[0], actual=sides[1]))
        compared += len(numbers)
    examples.sort(key=lambda example: example.row)
    return TokenizerOutcome(
        backend=backend, rows=compared, differing=differing, examples=examples, problem=one_line(problem)
    )


def _calls(rows: Rows) -> Iterator[list[int]]:
    """Single texts apart from pairs, because an empty second text has no standard answer."""

    def paired(row: int) -> bool:
        return bool(rows.texts[row].second.strip())

    for numbers in rows.chunks():
        yield from (list(group) for _, group in groupby(sorted(numbers, key=paired), paired))


def _excerpt(rows: Rows, outputs: dict[str, Array], index: int, at: int) -> str:
    """The tokens of one row around the position `at`."""
    length = int(outputs["input_mask"][index].sum())
    start, stop = max(at - _CONTEXT, 0), min(at + 2 * _CONTEXT, length)
    tokens = [rows.token(int(number)) for number in outputs["input_ids"][index, start:stop]]
    if start > 0:
        tokens.insert(0, "...")
    if stop < length:
        tokens.append("...")
    return " ".join(tokens)
