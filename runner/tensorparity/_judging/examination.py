"""Takes one case to one subject and judges what comes back."""

import contextlib
import copy
import math
from dataclasses import replace

from tensorparity._backends.process.answer import Answer, Died, Subject
from tensorparity._backends.process.hello import Hello
from tensorparity._judging import conventions, drawing
from tensorparity._judging.batching import first_rows
from tensorparity._judging.causes import LOWER_PRECISION, Trial
from tensorparity._judging.comparison import Comparison, compare, conclusive
from tensorparity._judging.coverage import covered, drowned
from tensorparity._judging.diagnosis import Diagnosis
from tensorparity._judging.evidence import weigh
from tensorparity._judging.experiments import inquest
from tensorparity._judging.judge import Fault, judge
from tensorparity._judging.oracle import Oracle, SpecOracle
from tensorparity._judging.probing import Prober, Records
from tensorparity._judging.search.budget import Budget
from tensorparity._judging.verdict import Verdict
from tensorparity_core.dtypes import FLOATS, WIDE
from tensorparity_core.expected import Expectation
from tensorparity_reports.results import failure_size
from tensorparity_reports.results.coverage import Gap
from tensorparity_reports.results.model import Status
from tensorparity_specs.internal import Arguments
from tensorparity_specs.internal.evaluation import SINGLE, Outputs
from tensorparity_specs.internal.suite import Given, Instance, instances

# These say that the code is broken, not that it refused its input.
_TYPOS = ("NameError", "UnboundLocalError", "ImportError", "ModuleNotFoundError")
_DIAGNOSED = ("values", "non-finite", "shape")
_MOST_CONTROLS = 5  # valid cases that are tried to see whether a function ever returns


class Examination:
    """One case on one subject. Raises Died when the case kills it."""

    def __init__(
        self,
        instance: Instance,
        seed: int,
        subject: Subject,
        records: Records | None = None,
        device: str = "cpu",
        hello: Hello | None = None,
        oracle: Oracle | None = None,
    ) -> None:
        self._oracle = oracle or SpecOracle(instance.spec, device=device)
        self._instance = instance
        self._seed = seed
        self._subject = subject
        self._records = records or Records()
        self._prober = Prober(instance.spec, instance.dtype, seed, subject, self._oracle, self._records)
        self._device = device
        self._native_op = ((hello and hello.native_ops) or {}).get(instance.spec.name, "")
        self._native_kernels = hello.native_kernels.get(instance.spec.name, []) if hello else []

    def verdict(self, arguments: Arguments | None = None, diagnose: bool = True) -> Verdict:
        """`arguments` replaces those that the seed draws."""
        arguments = drawing.draw(self._instance, self._seed) if arguments is None else arguments
        match self._instance.case.kind:
            case "open":
                verdict = self._open(arguments)
            case "invalid":
                verdict = self._invalid(arguments, diagnose)
            case _:
                verdict = self._valid(arguments)
                if verdict.outputs and verdict.expectation and not verdict.expectation.cotangents:
                    self._records.note(arguments, verdict.outputs)
                if diagnose and verdict.details.get("symptom") in _DIAGNOSED:
                    verdict = self._diagnosed(verdict)
                    verdict = self._asked_again(verdict, arguments)
                elif verdict.status == "pass" and self._instance.repeated:
                    verdict = self._repeated(verdict, arguments)
        return verdict

    def closer(self, verdict: Verdict, budget: Budget) -> Verdict:
        """Seeks the cause of a new failure by experiment, and a known mistake below the noise of a pass."""
        instance, details = self._instance, verdict.details
        prober = self._prober
        if verdict.status == "pass" and self._may_hide_a_mistake() and (trial := self._small_trial(verdict)):
            found = inquest.of_pass(trial, prober)
            return replace(verdict, status="mismatch", details=details | found) if found else verdict
        wrong = details.get("symptom") in _DIAGNOSED and not details.get("varies")
        if wrong and details.get("cause") in (None, LOWER_PRECISION) and (trial := self._failing_trial(verdict)):
            return replace(verdict, details=details | inquest.of_failure(instance, trial, details, prober, budget))
        return verdict

    def _may_hide_a_mistake(self) -> bool:
        """A port is asked once for each spec and half dtype."""
        instance = self._instance
        if instance.dtype not in FLOATS or instance.dtype in WIDE or instance.spec.exact:
            return False
        return instance.case.kind == "value" and (instance.repeated or isinstance(instance, Given))

    def _failing_trial(self, verdict: Verdict) -> Trial | None:
        return verdict.trial(self._instance, self._oracle) if verdict.expectation else None

    def _small_trial(self, verdict: Verdict) -> Trial | None:
        """Of large arrays, the first few rows."""
        assert verdict.arguments is not None
        part = first_rows(self._instance.spec, verdict.arguments)
        if part is verdict.arguments:
            return verdict.trial(self._instance, self._oracle)
        return self._prober.ask(part)

    def _valid(self, arguments: Arguments) -> Verdict:
        instance = self._instance
        expectation = self._oracle.expect(arguments, instance.dtype, instance.differentiates)
        return self._judged(
            arguments, expectation, self._subject.call(instance.spec, arguments, expectation.cotangents)
        )

    def _judged(self, arguments: Arguments, expectation: Expectation, answer: Answer) -> Verdict:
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
        else:
            expectation = self._oracle.expect_nearest(arguments, instance.dtype, answer.outputs) or expectation
            comparison = compare(expectation, answer.outputs)
        changed = Fault("changed-input", f"the call wrote into its argument {', '.join(answer.changed)}")
        evidence = weigh(answer, self._device, self._native_kernels)
        gaps = [*evidence.gaps, *([] if comparison.symptom else self._drowned(expectation, answer.outputs))]
        coverage = covered(expectation, answer.outputs, gaps)
        verdict = judge(comparison, coverage, [changed] if answer.changed and not comparison.symptom else [])
        details = verdict.fields | {"coverage": coverage if coverage.gaps else None}
        if verdict.status == "mismatch":
            failed = comparison.failed_outputs
            details["size"] = failure_size.of_mismatch(expectation.outputs, answer.outputs, failed, answer.changed)
        return Verdict(verdict.status, details, arguments, expectation, answer.outputs, evidence)

    def _drowned(self, expectation: Expectation, outputs: Outputs) -> list[Gap]:
        """One output of a spec may be 0 by its formula, as some gradients are. So it is a hole only if all drown."""
        if conclusive(expectation, outputs):
            return []
        returned = {name: expected for name, expected in expectation.outputs.items() if name in outputs}
        nothing = Gap("check", "values", "the exact result has no finite element, so there is nothing to compare", True)
        return list(drowned(returned, self._instance.dtype)) or [nothing]

    def _repeated(self, first: Verdict, arguments: Arguments) -> Verdict:
        second = self._valid(arguments)
        if second.status == "inconclusive":  # the second call alone may have fallen back
            return second
        if second.status == "pass":
            return replace(first, details={**first.details, "varies": _differ(first, second.outputs)})
        message = f"the first call passed, but on a second with the same arguments {second.details['message']}"
        details = {**second.details, "symptom": "unrepeatable", "message": message, "varies": True}
        return replace(second, status="mismatch", details=details)

    def _asked_again(self, verdict: Verdict, arguments: Arguments) -> Verdict:
        """No formula explains an answer that changes by itself, so an unexplained one is asked for again."""
        if verdict.details.get("cause") or verdict.details.get("suspects") or verdict.expectation is None:
            return verdict
        try:
            again = self._subject.call(self._instance.spec, arguments, verdict.expectation.cotangents)
        except Died:  # the mismatch stands
            return verdict
        if again.outcome != "returned" or not _differ(verdict, again.outputs):
            return verdict
        message = f"{verdict.details['message']}; its answers vary between calls"
        return replace(verdict, details={**verdict.details, "varies": True, "message": message})

    def _diagnosed(self, verdict: Verdict) -> Verdict:
        diagnosis = Diagnosis(self._instance, self._seed, self._subject, self._oracle, self._records)
        trial = verdict.trial(self._instance, self._oracle)
        details = dict(verdict.details)
        with contextlib.suppress(Died):  # in another call than this case's, so the mismatch stands
            if "writes into" not in details["size"].form:  # which no mistake does
                details["reproduced_by"] = diagnosis.reproduced_by(trial)
            details |= diagnosis.of(trial)
        return replace(verdict, details=details)

    def _invalid(self, arguments: Arguments, diagnose: bool) -> Verdict:
        # A function that always raises would pass without its twin.
        twin = self._of_twin().verdict(self._instance.unedited(self._seed), diagnose)
        if twin.status == "unsupported":
            return twin
        if twin.status != "pass":
            return replace(twin, details={**twin.details, "message": f"on the valid twin, {twin.details['message']}"})
        answer = self._subject.call(self._instance.spec, arguments)
        if answer.outcome == "unsupported":
            return _unsupported(answer)
        if answer.exception in _TYPOS:
            return _error(answer, arguments)
        if answer.outcome == "raised":
            return self._observed("pass", arguments, answer)
        return Verdict(
            "mismatch", {"symptom": "accepted", "message": "accepted invalid input; it must raise"}, arguments
        )

    def _of_twin(self) -> "Examination":
        twin = copy.copy(self)
        twin._instance = replace(self._instance, case=replace(self._instance.case, kind="value", edit=None))
        return twin

    def _open(self, arguments: Arguments) -> Verdict:
        instance = self._instance
        cotangents = (
            self._oracle.expect(arguments, instance.dtype, True).cotangents if instance.differentiates else None
        )
        answer = self._subject.call(instance.spec, arguments, cotangents)
        if answer.outcome == "unsupported":
            return _unsupported(answer)
        always = self._raises_on_valid_input() if answer.outcome == "raised" else None
        if always:
            error = _error(always, arguments)
            message = f"on valid input too, {error.details['message']}"
            return replace(error, details={**error.details, "message": message})
        return self._observed("observed", arguments, answer)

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

    def _observed(self, status: Status, arguments: Arguments, answer: Answer) -> Verdict:
        raised = answer.outcome == "raised"
        message = conventions.describe_exception(self._instance, answer, self._native_op) if raised else answer.message
        convention = conventions.observe(self._instance, self._prober, arguments, answer)
        evidence = weigh(answer, self._device, self._native_kernels)
        return Verdict(status, {"convention": convention, "message": message}, arguments, evidence=evidence)


def _error(answer: Answer, arguments: Arguments) -> Verdict:
    message = f"{answer.exception}: {answer.message}"
    return Verdict(
        "error", {"message": message, "log": answer.log, "size": failure_size.of_exception(message)}, arguments
    )


def _differ(first: Verdict, second: Outputs) -> bool:
    """Whether a second answer differs from the first in any element that is judged."""
    assert first.expectation
    for name, expected in first.expectation.outputs.items():
        a, b = first.outputs.get(name), second.get(name)
        if a is None or b is None or a.shape != expected.value.shape:
            continue
        if a.shape != b.shape or expected.deviation(a, b).any():
            return True
    return False


def _unsupported(answer: Answer) -> Verdict:
    return Verdict("unsupported", {"message": answer.message or "NotImplementedError", "unclaimed": answer.unclaimed})
