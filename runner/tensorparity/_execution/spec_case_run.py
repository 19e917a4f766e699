"""Takes one case of a spec to one subject, has the answer judged, and seeks the cause of a wrong one."""

import contextlib
import copy
import math
from dataclasses import replace

from tensorparity._causes.below_noise import cut_short
from tensorparity._causes.search.budget import Budget
from tensorparity._causes.specs import below_noise, conventions
from tensorparity._causes.specs.asking import CaseAsker, Records
from tensorparity._causes.specs.causes import AnsweredCall
from tensorparity._causes.specs.failure import SpecExperiments
from tensorparity._causes.specs.known_mistakes import KnownMistakes
from tensorparity._judge import verdict
from tensorparity._judge.comparison import Comparison, compare, conclusive
from tensorparity._judge.coverage import covered, drowned
from tensorparity._judge.evidence import weigh
from tensorparity._judge.outcome import LOWER_PRECISION, Outcome
from tensorparity._judge.verdict import Fault, Verdict, judge
from tensorparity._oracles import drawing
from tensorparity._oracles.batching import first_rows
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.process import signatures
from tensorparity._subjects.process.answer import Answer, Died, Subject
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity_core.dtypes import FLOATS, WIDE
from tensorparity_core.expected import Expectation
from tensorparity_reports.results import failure_size
from tensorparity_reports.results.coverage import Gap
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import SINGLE, Outputs
from tensorparity_specs.internal.suite import Given, Instance, instances

# These say that the code is broken, not that it refused its input.
_TYPOS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError")
_DIAGNOSED = ("values", "non-finite", "shape")
_MOST_CONTROLS = 5  # valid cases that are tried to see whether a function ever returns


class SpecCaseRun:
    """One case on one subject. Raises Died when the case kills it."""

    def __init__(
        self,
        instance: Instance,
        seed: int,
        subject: Subject,
        records: Records | None = None,
        device: str = "cpu",
        oracle: SpecOracle | None = None,
    ) -> None:
        self._oracle = oracle or SpecOracle(instance.spec, device=device)
        self._instance = instance
        self._seed = seed
        self._subject = subject
        self._records = records or Records()
        self._asker = CaseAsker(instance.spec, instance.dtype, seed, subject, self._oracle, self._records)
        self._device = device
        self._process = subject if isinstance(subject, RunningSubject) else None
        hello = self._process.hello if self._process else None
        self._native_op = ((hello and hello.native_ops) or {}).get(instance.spec.name, "")
        self._native_kernels = hello.native_kernels.get(instance.spec.name, []) if hello else []

    def refusal(self) -> Verdict | None:
        instance, process = self._instance, self._process
        assert process
        if instance.spec.optional and instance.spec.name in process.hello.dtypes:
            hint = signatures.optional_not_taken(process.hello, instance.spec, drawing.draw(instance, self._seed))
            if hint:  # whatever else it lacks, such as this dtype
                return verdict.unsupported(hint, unclaimed=True)
        reason = process.lacks(instance)
        return verdict.unsupported(reason) if reason else None

    def outcome(self, arguments: Arguments | None = None, diagnose: bool = True) -> Outcome:
        """`arguments` replaces those that the seed draws."""
        arguments = drawing.draw(self._instance, self._seed) if arguments is None else arguments
        if self._instance.case.kind == "open":
            return self._open(arguments)
        if self._instance.case.kind == "invalid":
            return self._invalid(arguments, diagnose)
        found = self._valid(arguments)
        if found.outputs and found.expectation and not found.expectation.cotangents:
            self._records.note(arguments, found.outputs)
        if diagnose and found.verdict.symptom in _DIAGNOSED:
            return self._asked_again(self._diagnosed(found), arguments)
        if found.status == "pass" and self._instance.repeated:
            found = self._repeated(found, arguments)
        return self._below_the_noise(found) if diagnose else found

    def experiments(self, failed: Outcome, budget: Budget) -> SpecExperiments | None:
        wrong = failed.verdict.symptom in _DIAGNOSED and not failed.verdict.varies
        if wrong and failed.diagnosis.cause in (None, LOWER_PRECISION) and (answered := self._failing_call(failed)):
            return SpecExperiments(self._instance, answered, failed, self._asker, budget)
        return None

    def _below_the_noise(self, found: Outcome) -> Outcome:
        """Fails a half-precision pass that has a known mistake's direction on every input."""
        try:
            if not (found.status == "pass" and self._may_hide_a_mistake() and (answered := self._small_call(found))):
                return found
            hidden = below_noise.hidden_in(answered, self._asker)
        except Died as death:
            return replace(found, verdict=found.verdict.given([], [cut_short(death)]))
        if not hidden.faults:
            return found
        names = [name for name in answered.expectation.outputs if name in answered.outputs]
        size = failure_size.of_mismatch(answered.expectation.outputs, answered.outputs, names, ())
        failed = replace(found.verdict.given(hidden.faults), failed_outputs=names, size=size)
        return replace(found, verdict=failed, diagnosis=hidden.diagnosis)

    def _may_hide_a_mistake(self) -> bool:
        """It is looked for once for each spec and half dtype, since that costs up to 96 calls."""
        instance = self._instance
        if instance.dtype not in FLOATS or instance.dtype in WIDE or instance.spec.exact:
            return False
        return instance.case.kind == "value" and (instance.repeated or isinstance(instance, Given))

    def _failing_call(self, found: Outcome) -> AnsweredCall | None:
        return AnsweredCall.of(found, self._instance, self._oracle) if found.expectation else None

    def _small_call(self, found: Outcome) -> AnsweredCall | None:
        """Of large arrays, the first few rows."""
        assert found.arguments is not None
        part = first_rows(self._instance.spec, found.arguments)
        return (
            AnsweredCall.of(found, self._instance, self._oracle) if part is found.arguments else self._asker.ask(part)
        )

    def _valid(self, arguments: Arguments) -> Outcome:
        instance = self._instance
        expectation = self._oracle.expect(arguments, instance.dtype, instance.differentiates)
        return self._judged(
            arguments, expectation, self._subject.call(instance.spec, arguments, expectation.cotangents)
        )

    def _judged(
        self, arguments: Arguments, expectation: Expectation, answer: Answer, comparison: Comparison | None = None
    ) -> Outcome:
        """`comparison` is given if the caller has compared the two already."""
        instance = self._instance
        if answer.outcome == "unsupported":
            return _unsupported(answer)
        if answer.outcome == "raised":
            return _error(answer, arguments)
        self._records.always_raises[instance.spec.name] = None
        if answer.outcome == "malformed":
            wanted = [name for name, expected in expectation.outputs.items() if not expected.optional]
            form = "one array" if list(expectation.outputs) == [SINGLE] else f"a dict with {', '.join(wanted)}"
            comparison = Comparison(math.inf, "structure", f"{answer.message}; expected {form}")
        elif comparison is None:
            expectation = self._oracle.expect_nearest(arguments, instance.dtype, answer.outputs) or expectation
            comparison = compare(expectation, answer.outputs)
        changed = Fault("changed-input", f"the call wrote into its argument {', '.join(answer.changed)}")
        evidence = weigh(answer, self._device, self._native_kernels)
        gaps = [*evidence.gaps, *([] if comparison.symptom else self._drowned(expectation, answer.outputs))]
        coverage = covered(expectation, answer.outputs, gaps)
        found = judge(comparison, coverage, [changed] if answer.changed and not comparison.symptom else [])
        if found.status == "mismatch":
            size = failure_size.of_mismatch(expectation.outputs, answer.outputs, found.failed_outputs, answer.changed)
            found = replace(found, size=size)
        return Outcome(found, arguments, expectation, answer.outputs, evidence)

    def _drowned(self, expectation: Expectation, outputs: Outputs) -> list[Gap]:
        """One output of a spec may be 0 by its formula, as some gradients are. So it is a hole only if all drown."""
        if conclusive(expectation, outputs):
            return []
        returned = {name: expected for name, expected in expectation.outputs.items() if name in outputs}
        nothing = Gap("check", "values", "the exact result has no finite element, so there is nothing to compare", True)
        return list(drowned(returned, self._instance.dtype)) or [nothing]

    def _repeated(self, first: Outcome, arguments: Arguments) -> Outcome:
        second = self._valid(arguments)
        if second.status == "inconclusive":  # the second call alone may have fallen back
            return second
        if second.status == "pass":
            return first.saying(first.verdict.message, varies=_differ(first, second.outputs))
        message = f"the first call passed, but on a second with the same arguments {second.verdict.message}"
        return replace(second, verdict=replace(second.verdict.given([Fault("unrepeatable", message)]), varies=True))

    def _asked_again(self, found: Outcome, arguments: Arguments) -> Outcome:
        """No formula explains an answer that changes by itself, so an unexplained one is asked for again."""
        if found.diagnosis.cause or found.diagnosis.suspects or found.expectation is None:
            return found
        try:
            again = self._subject.call(self._instance.spec, arguments, found.expectation.cotangents)
        except Died:  # the mismatch stands
            return found
        if again.outcome != "returned" or not _differ(found, again.outputs):
            return found
        return found.saying(f"{found.verdict.message}; its answers vary between calls", varies=True)

    def _diagnosed(self, found: Outcome) -> Outcome:
        mistakes = KnownMistakes(self._instance, self._asker)
        answered, diagnosis = AnsweredCall.of(found, self._instance, self._oracle), found.diagnosis
        with contextlib.suppress(Died):  # in another call than this case's, so the mismatch stands
            if found.verdict.size and "writes into" not in found.verdict.size.form:  # which no mistake does
                diagnosis = replace(diagnosis, reproduced_by=mistakes.reproduced_by(answered))
            diagnosis = replace(mistakes.diagnose(answered), reproduced_by=diagnosis.reproduced_by)
        return replace(found, diagnosis=diagnosis)

    def _invalid(self, arguments: Arguments, diagnose: bool) -> Outcome:
        # A function that always raises would pass without its twin.
        twin = self._of_twin().outcome(self._instance.unedited(self._seed), diagnose)
        if twin.status == "unsupported":
            return twin
        if twin.status != "pass":
            return twin.saying(f"on the valid twin, {twin.verdict.message}")
        answer = self._subject.call(self._instance.spec, arguments)
        if answer.outcome == "unsupported":
            return _unsupported(answer)
        if answer.exception in _TYPOS:
            return _error(answer, arguments)
        if answer.outcome == "raised":
            return Outcome(verdict.of_invalid_input(True, *self._behaviour(arguments, answer)), arguments)
        return Outcome(verdict.of_invalid_input(False), arguments)

    def _of_twin(self) -> "SpecCaseRun":
        twin = copy.copy(self)
        twin._instance = replace(self._instance, case=replace(self._instance.case, kind="value", edit=None))
        return twin

    def _open(self, arguments: Arguments) -> Outcome:
        instance = self._instance
        cotangents = (
            self._oracle.expect(arguments, instance.dtype, True).cotangents if instance.differentiates else None
        )
        answer = self._subject.call(instance.spec, arguments, cotangents)
        if answer.outcome == "unsupported":
            return _unsupported(answer)
        if always := self._raises_on_valid_input() if answer.outcome == "raised" else None:
            error = _error(always, arguments)
            return error.saying(f"on valid input too, {error.verdict.message}")
        evidence = weigh(answer, self._device, self._native_kernels)
        return Outcome(verdict.observed(*self._behaviour(arguments, answer)), arguments, evidence=evidence)

    def _raises_on_valid_input(self) -> Answer | None:
        """A function that raises whatever it gets follows no convention. Returns its answer to a valid case, if so."""
        spec, known = self._instance.spec, self._records.always_raises
        if spec.name not in known:
            valid = [i for i in instances(spec) if (i.case.kind, i.dtype) == ("value", self._instance.dtype)]
            raised: list[Answer] = []
            for instance in valid[:_MOST_CONTROLS]:
                answer = self._subject.call(spec, drawing.draw(instance, self._seed))
                if answer.outcome == "returned":
                    raised = []
                    break
                raised += [answer] if answer.outcome == "raised" else []
            known[spec.name] = next(iter(raised), None)
        return known[spec.name]

    def _behaviour(self, arguments: Arguments, answer: Answer) -> tuple[str, str | None]:
        """What the subject did where no answer is right, as a message and as a convention."""
        raised = answer.outcome == "raised"
        message = conventions.describe_exception(self._instance, answer, self._native_op) if raised else answer.message
        return message, conventions.observe(self._instance, self._asker, arguments, answer)


def _error(answer: Answer, arguments: Arguments) -> Outcome:
    return Outcome(verdict.raised(f"{answer.exception}: {answer.message}", answer.log), arguments)


def _differ(first: Outcome, second: Outputs) -> bool:
    """Whether a second answer differs from the first in any element that is judged."""
    assert first.expectation
    for name, expected in first.expectation.outputs.items():
        a, b = first.outputs.get(name), second.get(name)
        if a is None or b is None or a.shape != expected.value.shape:
            continue
        if a.shape != b.shape or expected.deviation(a, b).any():
            return True
    return False


def _unsupported(answer: Answer) -> Outcome:
    return Outcome(verdict.unsupported(answer.message or "NotImplementedError", answer.unclaimed))
