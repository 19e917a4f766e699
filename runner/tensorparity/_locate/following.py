"""Judges each step of a target on the target's own inputs, where the rounding of earlier steps cannot hide a bug.

The source is run one op at a time. After each op that has a partner in the target, it goes on from that partner.
Two tensors can be near each other without being partners, so a step is called wrong only after an experiment.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tensorparity._judge.models.measuring import ModelPair
from tensorparity._locate.pairing import ancestors
from tensorparity._locate.unrounding import Doubts
from tensorparity._subjects.models.side import Jitter
from tensorparity._subjects.process.model import Arrays, Node, Run
from tensorparity._subjects.process.remote.models import levels
from tensorparity._subjects.process.remote.models.track import checksum, widened
from tensorparity_core.array_files import Array
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.expected import THRESHOLD
from tensorparity_core.suspects import Hypothesis

# Times a step's noise, which is measured with more rounding than a correct step has. A single row is more erratic.
_WHOLE_LIMIT, _ROW_LIMIT = 2.5, 6.0
_GAIN_LIMIT = 1.2  # rounding goes both ways, so little of it is left in a mean
_FEWEST = 256  # elements; a smaller tensor is more erratic too
_MOST_ROUNDS = 12  # of experiments on the pairing
_OPS_PER_OP = 2  # a product and its bias, say, need no more noise than the one op that the source has for both
_NEAR = 0.35
_SAVED = 0.75  # of a step's noise, which is more than one rounding
_IN_A_QUIET_ROW = 0.3  # half a step, beside a twentieth of the usual size, may take half of a row's limit
_SENT_AT_ONCE = 8
_FINER = 4  # halvings of the noise for a twin, which leave it well above float32's own errors
_QUIET = 0.9  # a quantile of the rows
_CLEARLY_LESS = 0.9
_MANY = 3  # experiments in one round
_MOST_DETOUR = 3  # steps
_MOST_FOLLOWERS = 2  # ops after a partner, among which the target may have one too many

Forced = dict[str, int | None]  # by step, the partner that it must have, or None for none


@dataclass(frozen=True, eq=False)
class FollowedStep:
    """A tensor of the source that has a partner, or an output. Its error and noise are shares of its values."""

    name: str
    node: int | None  # None for an output, as is the partner
    partner: int | None
    size: int
    error: float
    noise: float
    worst_row: float  # in that row's noise
    gain: float  # the mean error away from zero, in the noise
    errors: Array | None = None  # a sample, signed and in noise
    slack: float = 1.0  # for the roundings of ops that only the target shows

    @property
    def ratio(self) -> float:
        """As an error ratio, whose limit is the same everywhere."""
        few = max(_FEWEST / self.size, 1.0)
        whole = max(self.error / self.noise / (_WHOLE_LIMIT * few**0.25), self.gain / (_GAIN_LIMIT * few**0.5))
        return THRESHOLD * max(whole, self.worst_row / _ROW_LIMIT) / self.slack

    @property
    def allowed(self) -> float:
        """The error at which it would reach the limit."""
        return (
            THRESHOLD * self.error / self.ratio if self.error and self.ratio else _WHOLE_LIMIT * self.noise * self.slack
        )

    @property
    def is_wrong(self) -> bool:
        return self.ratio > THRESHOLD


@dataclass(frozen=True)
class Walk:
    """One run of the source along the target's tensors."""

    nodes: list[Node]
    steps: dict[str, FollowedStep]  # in order, with the outputs last
    ends: dict[str, int]  # the node of each output
    computing: set[int]  # the nodes that compute new values from the inputs

    @cached_property
    def wrong(self) -> list[FollowedStep]:
        return [step for step in self.steps.values() if step.is_wrong]

    @cached_property
    def by_node(self) -> dict[int, FollowedStep]:
        return {step.node: step for step in self.steps.values() if step.node is not None}

    def span(self, step: FollowedStep) -> list[int]:
        """The source's nodes that the step vouches for: its own, and those before it that have no partner."""
        last = self.ends.get(step.name) if step.node is None else step.node
        if last is None:
            return []
        return sorted(ancestors(self.nodes, [last], self.by_node.keys() - {last}))

    def before(self, step: FollowedStep) -> list[FollowedStep]:
        """The steps that it starts from."""
        span = self.span(step)
        feeding = span[-1:] if step.node is None and span[-1:] and span[-1] in self.by_node else []
        feeding = feeding or [other for number in span for other in self.nodes[number].inputs]
        return [self.by_node[number] for number in feeding if number in self.by_node]

    @cached_property
    def after(self) -> dict[str, FollowedStep]:
        """By step, the first that starts from it."""
        return {earlier.name: step for step in reversed(self.steps.values()) for earlier in self.before(step)}


class Walker:
    """The source's process holds the tensors of one target at a time. Its methods raise Failed and Died."""

    def __init__(
        self, both: ModelPair, inputs: Arrays, dtype: str, doubts: Doubts | None, hypothesis: Hypothesis = ()
    ) -> None:
        """Only a twin has `doubts`. It may also err by the step of activations that it shows on a grid."""
        self.both, self.inputs, self.dtype = both, inputs, dtype
        finer = 0 if doubts is None else _FINER
        self.roundoff, self._noise = unit_roundoff(dtype) / 2**finer, Jitter(0, dtype, doublings=-1 - finer)
        self.source = both.source.side.supposing(hypothesis)
        self.target = both.target.side.tensors(inputs)
        self.outputs = both.renamed(self.target.outputs)
        self.doubts, self.coarseness = doubts, {} if doubts is None else _coarseness(self.target)
        self._slack: dict[str, float] = {}  # by step of the latest walk

    def settled(self) -> tuple[Walk, bool]:
        """The walk with the right partners, and whether the experiments were enough to settle those."""
        floats = {name: array for name, array in self.outputs.items() if array.dtype.kind == "f"}
        self.source.ask("lead", outputs=floats, roundoff=self.roundoff)
        kept = [item for item in self.target.kept.items() if int(item[0]) not in self.coarseness]
        for start in range(0, len(kept), _SENT_AT_ONCE):  # a message is copied several times on its way
            self.source.ask("lead_through", tensors=dict(kept[start : start + _SENT_AT_ONCE]))
        forced, tried = Forced(), set[tuple[str, int | None]]()
        walk = self._walk(forced)
        for _ in range(_MOST_ROUNDS):
            untried = (dict(doubts - tried) for doubts in (self._later_partners(walk), _first_wrong(walk, tried)))
            others = _independent(next(filter(None, untried), {}), walk)
            if not others:
                return walk, True
            tried.update(others.items())
            trial = self._walk(forced | others)
            better = {name: partner for name, partner in others.items() if _is_better(name, walk, trial)}
            forced |= better
            # A step was judged by the next one, so it is tried again once that has another partner.
            tried -= {(earlier.name, None) for name in better for earlier in walk.before(walk.steps[name])}
            walk = trial if better == others else self._walk(forced)  # the source keeps only the latest
            if (
                self._has_a_real_fault(walk, tried) and not better and len(others) > _MANY
            ):  # such as a bug in every layer
                break
        return walk, self._has_a_real_fault(walk, tried)

    def release(self) -> None:
        self.source.ask("lead")

    def under(self, hypothesis: Hypothesis, until: FollowedStep | None = None) -> list[FollowedStep]:
        """The steps of the latest walk again, or only one of them, by a source that has mistakes in it."""
        steps = self.source.supposing(hypothesis).follow_again(self.inputs, until.name if until else None)
        return [FollowedStep(**step, slack=self._slack.get(step["name"], 1.0)) for step in steps]

    def _walk(self, forced: Mapping[str, int | None]) -> Walk:
        reply = self.source.follow(self.inputs, self._noise, forced, self.target.halves)
        steps = {step["name"]: FollowedStep(**step) for step in reply["steps"]}
        walk = Walk([Node(**node) for node in reply["nodes"]], steps, reply["ends"], set(reply["computing"]))
        partners = {step.partner for step in steps.values() if step.partner is not None}
        self._slack = {step.name: self._slack_of(step, walk, partners) for step in walk.by_node.values()}
        return replace(walk, steps={n: replace(step, slack=self._slack.get(n, 1.0)) for n, step in steps.items()})

    def _slack_of(self, step: FollowedStep, walk: Walk, partners: set[int]) -> float:
        """One statement or layer of the source may be many ops of the target, whose roundings add as squares."""
        assert step.partner is not None
        theirs = ancestors(self.target.nodes, [step.partner], partners - {step.partner})
        computing = sum(number in self._computed for number in theirs)
        span = walk.span(step)
        roundings = max(computing / (_OPS_PER_OP * len(walk.computing.intersection(span))), 1.0)
        if self.doubts is None:
            return math.sqrt(roundings)
        shares = [self.doubts.shares.get(name, 0.0) for number in span for name in walk.nodes[number].weights]
        used = [name for number in theirs for name in self.target.nodes[number].weights]
        shares += [self.doubts.of_the_target.get(name, 0.0) for name in used]
        steps = [self.doubts.steps.get(name, 0.0) for name in used]
        own = widened(self.target.kept[str(step.partner)])
        of_a_bias = max(steps, default=0.0) / (_IN_A_QUIET_ROW * np.abs(own).mean())
        coarsest = max(of_a_bias, *(self.coarseness.get(number, 0.0) for number in theirs))
        return math.sqrt(roundings + (max(shares, default=0.0) / self.roundoff) ** 2 + (coarsest / step.noise) ** 2)

    @cached_property
    def _computed(self) -> set[int]:
        """The target's nodes that compute new values from the inputs, and do not only lay values out."""
        fed = {checksum(widened(array)): int(number) for number, array in reversed(self.target.kept.items())}
        return {number for number in fed.values() if self.target.nodes[number].fed}

    def _later_partners(self, walk: Walk) -> set[tuple[str, int | None]]:
        taken = {step.partner for step in walk.by_node.values()}
        later = {step.name: self._changed_later(step, taken) for step in walk.by_node.values() if not step.is_wrong}
        return {(name, number) for name, number in later.items() if number is not None}

    def _changed_later(self, step: FollowedStep, taken: set[int | None]) -> int | None:
        """A tensor without a partner that the target makes of this step's alone, and that differs only a little."""
        assert step.partner is not None
        nodes, kept, made = self.target.nodes, self.target.kept, {step.partner}
        own = widened(kept[str(step.partner)])
        for number in range(step.partner + 1, min(step.partner + 2 + 2 * _MOST_FOLLOWERS, len(nodes))):
            fed = {other for other in nodes[number].inputs if nodes[other].fed}
            if fed and fed <= made and number not in taken:
                made.add(number)
                other = None if number in self.coarseness else kept.get(str(number))
                if other is not None and other.shape == own.shape:
                    with np.errstate(all="ignore"):
                        apart = np.abs(widened(other) - own).mean() / np.abs(own).mean()
                    if _WHOLE_LIMIT * step.noise < apart < _NEAR:
                        return number
        return None

    def _has_a_real_fault(self, walk: Walk, tried: set[tuple[str, int | None]]) -> bool:
        """Whether the first wrong step has kept its partner in an experiment. What follows it then matters less."""
        return bool(walk.wrong) and (walk.wrong[0].name, None) in tried


def _coarseness(trace: Run) -> dict[int, float]:
    """By node that holds computed activations on a grid, the rounding as a share of the values of a quiet row."""
    found = {}
    for number, array in trace.kept.items():
        rows = widened(array).reshape(-1, array.shape[-1])
        inputs = [trace.nodes[other] for other in trace.nodes[int(number)].inputs]
        if any(node.fed and "float" in node.dtype for node in inputs) and levels.on_grid(rows):
            shares = levels.step(rows).mean(axis=1) / math.sqrt(12) / np.maximum(rows.std(axis=1), 1e-30)
            found[int(number)] = float(np.quantile(shares.clip(max=_NEAR), _QUIET))
    return found | {int(number): found[same] for number, same in trace.repeats.items() if same in found}


def _first_wrong(walk: Walk, tried: set[tuple[str, int | None]]) -> set[tuple[str, int | None]]:
    """The wrong steps that start from right ones, or from those that were tried. Each may have no partner at all."""
    in_doubt = [step for step in walk.wrong if step.node is not None and (step.name, None) not in tried]
    return {(step.name, None) for step in in_doubt if not any(earlier in in_doubt for earlier in walk.before(step))}


def _independent(experiments: Forced, walk: Walk) -> Forced:
    """Those that can share a run: no step that shows the result of one starts from another."""
    chosen, felt = Forced(), set[str]()
    for name in (name for name in walk.steps if name in experiments):
        following = walk.after.get(name)
        starts = {step.name for step in walk.before(following)} if following else set()
        if name not in felt and starts.isdisjoint(chosen):
            chosen[name], felt = experiments[name], felt | starts | {step.name for step in _detour(name, walk)}
    return chosen


def _is_better(name: str, walk: Walk, trial: Walk) -> bool:
    """Whether the target goes on from the step's partner in the trial, or without one, rather than from its own."""
    step, following = walk.steps[name], walk.after.get(name)
    if following is None:  # nothing that the target shows depends on it
        return name not in trial.steps
    if following.partner == step.partner and name not in trial.steps:  # that tensor is the later step's
        return True
    again = trial.steps.get(following.name)
    if name not in trial.steps and _leads_back(name, walk, trial):
        return True
    if again is None or name not in trial.steps:  # an error that was there anyway would drown a small one
        return again is not None and again.error <= (_CLEARLY_LESS if again.is_wrong else 1.001) * following.error
    # A later partner always saves a rounding, as when the next op is a normalisation and the target has centred it.
    return following.error**2 - again.error**2 > (_SAVED * following.noise) ** 2


def _detour(name: str, walk: Walk) -> list[FollowedStep]:
    """The steps after this one up to the next wrong one, if that is near."""
    steps = [walk.steps[name]]
    while len(steps) <= _MOST_DETOUR and (following := walk.after.get(steps[-1].name)):
        steps.append(following)
        if following.is_wrong:
            return steps[1:]
    return []


def _leads_back(name: str, walk: Walk, trial: Walk) -> bool:
    """Whether the trial mends the next wrong step too.

    A target that scales a product and only then adds the scaled bias leaves the source's way, and comes back to it.
    """
    steps = [trial.steps.get(step.name) for step in _detour(name, walk)]
    return bool(steps) and all(step and not step.is_wrong for step in steps)
