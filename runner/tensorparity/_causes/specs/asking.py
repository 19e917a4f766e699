"""Puts further cases of a spec to a backend, and remembers what they have shown."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tensorparity._causes.specs.causes import AnsweredCall
from tensorparity._oracles import drawing
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.process.answer import Answer, Died, Subject
from tensorparity_specs import Mistake, Spec
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import Outputs
from tensorparity_specs.internal.suite import Instance, instances


@dataclass
class Records:
    """What diagnosing one backend has taught so far."""

    mistakes: dict[tuple[str, Mistake], Any] = field(default_factory=dict)  # a Record, by dtype and mistake
    refuted: set[tuple[str, Mistake]] = field(default_factory=set)  # an ordinary case is wrong in another way
    thorough: bool = True  # a finding asks which mistakes reproduce this case, so refuted ones are tried too
    surveys: dict[tuple[str, str], Any] = field(default_factory=dict)  # a SpecSurvey, by spec and dtype
    lethal: set[str] = field(default_factory=set)  # the cases that killed it as probes, and are not tried again
    # By spec: its answer to valid input if its function only ever raises, and None if it returns.
    always_raises: dict[str, Answer | None] = field(default_factory=dict)
    answers: dict[int, Outputs] = field(default_factory=dict)  # forward passes, so that no probe is asked twice

    def note(self, arguments: Arguments, outputs: Outputs) -> None:
        if isinstance(arguments, drawing.Drawn) and arguments.kept:
            self.answers.setdefault(id(arguments), outputs)


@dataclass(frozen=True)
class CaseAsker:
    """Its methods raise Died."""

    spec: Spec
    dtype: str
    seed: int
    subject: Subject
    oracle: SpecOracle
    records: Records

    def cases(self, kind: str) -> Iterator[Instance]:
        return (i for i in instances(self.spec) if (i.dtype, i.case.kind) == (self.dtype, kind))

    def value_cases(self) -> Iterator[tuple[Instance, AnsweredCall]]:
        """Each that the backend answers."""
        for instance in (case for case in self.cases("value") if case.id not in self.records.lethal):
            try:
                answered = self.ask(drawing.draw(instance, self.seed))
            except Died:
                self.records.lethal.add(instance.id)
                raise
            if answered:
                yield instance, answered

    def ask(self, arguments: Arguments, gradient: bool = False) -> AnsweredCall | None:
        if self.oracle.expect_nearest(arguments, self.dtype, {}):  # no mistake predicts which of several answers comes
            return None
        expectation = self.oracle.expect(arguments, self.dtype, gradient)
        answered = AnsweredCall(self.spec, self.oracle, self.dtype, arguments, expectation, {})
        outputs = None if gradient else self.records.answers.get(id(arguments))
        if outputs is None:
            outputs = self.subject.call(self.spec, arguments, expectation.cotangents).outputs
            if not gradient:
                self.records.note(arguments, outputs)
        return replace(answered, outputs=outputs) if outputs.keys() & expectation.outputs.keys() else None
