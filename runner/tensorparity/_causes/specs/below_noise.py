"""Looks for a spec's known mistakes in answers whose half-precision noise would drown them."""

from collections.abc import Iterator, Sequence
from functools import partial

from tensorparity._causes.below_noise import Hidden, shown
from tensorparity._causes.search import projection
from tensorparity._causes.specs import causes, varying
from tensorparity._causes.specs.asking import CaseAsker
from tensorparity._causes.specs.causes import AnsweredCall
from tensorparity._causes.specs.experiment import CaseExperiment
from tensorparity._oracles import drawing
from tensorparity_core.suspects import Suspect
from tensorparity_specs.internal import suspects
from tensorparity_specs.internal.evaluation import Outputs, resident

_MOST_DRAWS, _MOST_FOR_CHECKPOINTS = 48, 12
_FAINTEST = 0.02  # of the noise, in the worst row; even a kernel that rounds only once leaves more


def hidden_in(answered: AnsweredCall, asker: CaseAsker) -> Hidden:
    """Seeks the known mistakes that a passing answer has all the same. Raises Died."""
    mistakes = list(answered.spec.mistakes)
    if resident(answered.arguments):  # each costs a pass through the model, so a small case picks the subtle ones
        small = drawing.draw(next(asker.cases("value")), asker.seed)
        expectation = answered.oracle.expect(small, answered.dtype, False)
        right = {name: expected.value for name, expected in expectation.outputs.items()}
        mistakes = causes.subtle(
            mistakes, AnsweredCall(answered.spec, answered.oracle, answered.dtype, small, expectation, right), 0.0
        )
    else:
        mistakes = causes.subtle(mistakes, answered, _FAINTEST)
    most = _MOST_FOR_CHECKPOINTS if resident(answered.arguments) else _MOST_DRAWS
    found = projection.present(list(map(suspects.known, mistakes)), answered.expectation, _draws(answered, asker), most)
    message = f"the error is within {answered.dtype}'s noise, but on every input it has a known mistake's direction"
    return shown(found, message) if found else Hidden()


def _draws(answered: AnsweredCall, asker: CaseAsker) -> Iterator[projection.DrawnAnswer]:
    yield projection.DrawnAnswer.of(answered.oracle, answered.arguments, answered.outputs)
    for arguments in varying.variations(answered.arguments, answered.dtype):
        answer = asker.subject.call(answered.spec, arguments).outputs
        yield projection.DrawnAnswer.of(answered.oracle, arguments, answer)


def likeliest(rivals: Sequence[Suspect], probes: Sequence[CaseExperiment]) -> list[Suspect]:
    """Of mistakes that each fit within the noise, those that no other beats over all cases together."""

    def beats(first: Suspect, second: Suspect) -> bool:
        draws = [
            projection.DrawnAnswer(probe.answered.outputs, probe.values((first,)) or {}, partial(_values, probe))
            for probe in fitting
        ]
        share, error = projection.measured([probe.answered.expectation for probe in fitting], draws, second)
        return share + 5 * error < 0.5 and abs(share) < 0.3

    fitting = [probe for probe in probes if all(probe.fits((rival,)) for rival in rivals)]
    left = list(rivals)
    for rival in rivals:
        if rival in left:
            left = [other for other in left if other is rival or not beats(rival, other)]
    return left


def _values(probe: CaseExperiment, suspect: Suspect) -> Outputs:
    return probe.values((suspect,)) or {}
