"""Looks for a spec's known mistakes in answers whose half-precision noise would drown them."""

from collections.abc import Iterator, Sequence
from functools import partial

from tensorparity._judging import causes, drawing
from tensorparity._judging.causes import Trial
from tensorparity._judging.experiments import varying
from tensorparity._judging.experiments.probe import Probe
from tensorparity._judging.probing import Prober
from tensorparity._judging.search import faint
from tensorparity_core.suspects import Hypothesis, Suspect
from tensorparity_specs.internal import Arguments, suspects
from tensorparity_specs.internal.evaluation import Outputs, resident

_MOST_DRAWS, _MOST_FOR_CHECKPOINTS = 48, 12
_FAINTEST = 0.02  # of the noise, in the worst row; even a kernel that rounds only once leaves more


def hidden_in(trial: Trial, prober: Prober) -> Hypothesis:
    """The known mistakes that a passing answer has all the same. Raises Died."""
    mistakes = list(trial.spec.mistakes)
    if resident(trial.arguments):  # each costs a pass through the model, so a small case picks the subtle ones
        small = drawing.draw(next(prober.cases("value")), prober.seed)
        expectation = trial.oracle.expect(small, trial.dtype, False)
        right = {name: expected.value for name, expected in expectation.outputs.items()}
        mistakes = causes.subtle(mistakes, Trial(trial.spec, trial.oracle, trial.dtype, small, expectation, right), 0.0)
    else:
        mistakes = causes.subtle(mistakes, trial, _FAINTEST)
    most = _MOST_FOR_CHECKPOINTS if resident(trial.arguments) else _MOST_DRAWS
    return faint.present(list(map(suspects.known, mistakes)), trial.expectation, _draws(trial, prober), most)


def _draws(trial: Trial, prober: Prober) -> Iterator[faint.Draw]:
    def supposed(arguments: Arguments, suspect: Suspect) -> Outputs:
        try:
            return trial.oracle.values(arguments, {}, suspect.edit.mistake)
        except (ValueError, IndexError):
            return {}

    right = {name: expected.value for name, expected in trial.expectation.outputs.items()}
    yield faint.Draw(trial.outputs, right, partial(supposed, trial.arguments))
    for arguments in varying.variations(trial.arguments, trial.dtype):
        answer = prober.subject.call(trial.spec, arguments).outputs
        yield faint.Draw(answer, trial.oracle.values(arguments, {}), partial(supposed, arguments))


def likeliest(rivals: Sequence[Suspect], probes: Sequence[Probe]) -> list[Suspect]:
    """Of mistakes that each fit within the noise, those that no other beats over all cases together."""

    def beats(first: Suspect, second: Suspect) -> bool:
        draws = [
            faint.Draw(probe.trial.outputs, probe.values((first,)) or {}, partial(_values, probe)) for probe in fitting
        ]
        share, error = faint.projection([probe.trial.expectation for probe in fitting], draws, second)
        return share + 5 * error < 0.5 and abs(share) < 0.3

    fitting = [probe for probe in probes if all(probe.fits((rival,)) for rival in rivals)]
    left = list(rivals)
    for rival in rivals:
        if rival in left:
            left = [other for other in left if other is rival or not beats(rival, other)]
    return left


def _values(probe: Probe, suspect: Suspect) -> Outputs:
    return probe.values((suspect,)) or {}
