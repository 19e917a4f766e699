"""Tells a target's rounding from its bugs, by taking the rounding away.

A twin of the target computes in float32, and the source gets the rounding of the target's weights. The two must then
agree as any float32 models do.
"""

import math
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tensorparity._judge.models import precision
from tensorparity._judge.models.measuring import ModelPair
from tensorparity._judge.models.precision import INTEGERS
from tensorparity._locate import weights
from tensorparity._oracles.models import noise
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.models.side import Jitter, Side
from tensorparity._subjects.process.model import Failed
from tensorparity._subjects.process.subject import RunningSubject
from tensorparity_core import blocks
from tensorparity_core.dtypes import unit_roundoff
from tensorparity_core.pace import Pace
from tensorparity_core.text import listed, ratio_text
from tensorparity_reports.results.coverage import Gap

CHECK = "each weight"
_RELU6 = 6.0
_FEWEST = 5  # elements; fewer could be any weight's
_LEAST_SHOWN = 0.1  # of the source's weights; an export may leave a head out, and pack several codes in a byte
_LEAST_RELATED, _SAMPLED = 0.25, 8  # of a converted file's matrices
_SLIGHT = 1.25  # a larger gain may be a factor that was folded into the weight
_THREE_DIGITS = 0.002  # to which such a gain is known
_NUDGE = 9  # doublings of float32's step, which leave it far below any narrower one
_BENT = 0.2  # float32 and the corners of ReLUs mostly give less


@dataclass(frozen=True)
class Doubts:
    """The rounding of weights that the source could not take over exactly."""

    shares: dict[str, float] = field(default_factory=dict)  # by its weight, how far off that may be
    of_the_target: dict[str, float] = field(default_factory=dict)  # likewise, by the target's weight
    steps: dict[str, float] = field(default_factory=dict)  # by one of the target's in codes, such as a folded bias


@dataclass
class Unrounded:
    """What has come of checking each rounded weight of a target against the source's."""

    source: Side  # with the target's rounding
    twin: Side | None
    is_exact: bool  # the twin shows no rounding that the source lacks, so float32's noise will do
    passed: set[str] = field(default_factory=set)  # the source's weights that have taken over a rounding
    processes: tuple[RunningSubject, ...] = ()  # that hold those roundings
    is_smooth: bool = False  # the twin is not exact only because of its weights
    usual: tuple[float, float] | None = (
        None  # how far such a twin was off on the first inputs: in noise, and as a share
    )
    is_whole: bool = True  # each of the source's matrices has a partner
    wrong: dict[str, str] = field(default_factory=dict)  # how, by the source's weight, as are the gains
    gains: dict[str, float] = field(default_factory=dict)  # the steps show whether the target makes up for one
    doubts: Doubts = field(default_factory=Doubts)
    gaps: list[Gap] = field(default_factory=list)

    def pair(self, both: ModelPair) -> ModelPair:
        """Raises Failed and Died."""
        assert self.twin
        source, target = both.source, both.target
        if self.passed:
            source = ModelCall(replace(self.source, **source.side.manner), source.inputs)
        return both.between(source, ModelCall(replace(self.twin, **target.side.manner), target.inputs))


def check_weights(both: ModelPair, narrow: str, pace: Pace) -> Unrounded:
    """`narrow` is a half dtype, or INTEGERS. Raises Died."""
    source, target = both.source.side, both.target.side
    twin = replace(target, unrounded={"cap": _cap(both.source) if narrow == INTEGERS else None}, compiled=False)
    try:
        holder = twin if narrow == INTEGERS else target  # a loader may show packed weights only there
        if source.description.recorded or target.description.recorded or not _shows_its_weights(holder, source):
            return Unrounded(source, None, False, gaps=[Gap("check", CHECK, "its weights cannot be read", False)])
        if narrow == INTEGERS or (target.can("convert") and _answers(twin, both)):
            return _checked(both, narrow, twin, pace)
        return _checked(both, narrow, None, pace)
    except Failed as failure:
        return Unrounded(source, None, False, gaps=[Gap("check", CHECK, str(failure), narrow == INTEGERS)])


def shares_weights(source: Side, target: Side) -> bool:
    """Whether a fair part of a target's matrices is related to the source's, or that cannot be told. Raises Died."""
    twin = replace(target, unrounded={"cap": None})
    matrices = sorted((weight for weight in twin.weights if len(weight.shape) > 1), key=lambda weight: weight.size)
    if not (matrices and source.weights):
        return True
    others = weights.identical(source.weights, matrices).unpaired_in_target
    if len(others) <= (1 - _LEAST_RELATED) * len(matrices):
        return True
    source.ask("take_rounding", target="", dtypes={}, inputs={})
    rounded = twin.ask("rounded_weights", unpaired=others, inputs=None)["sizes"]
    sampled = [name for name in others[:: len(others) // _SAMPLED + 1] if name in rounded]
    related = [bool(_offered(source, "", twin.ask("rounded_weight", name=name), [])["partner"]) for name in sampled]
    return not rounded or sum(related) >= _LEAST_RELATED * len(related)


def _offered(source: Side, name: str, weight: dict[str, Any], settled: list[str]) -> dict[str, Any]:
    """What the source makes of one of a target's weights."""
    return source.ask(
        "take_weight", target=name, settled=settled, **{p: weight[p] for p in ("values", "step", "groups")}
    )


def processes(both: ModelPair) -> tuple[RunningSubject, ...]:
    return both.source.side.process(), both.target.side.process()


def still_rounds(plain: ModelPair) -> bool:
    """Whether a cast or a quantising step that is written into a model's code has stayed in the twin or the source."""
    models = plain.source, plain.target
    signs = [precision.signs(own.trace.nodes if own.trace else [], [], own.answer.outputs) for own in models]
    if any(name != INTEGERS for name, _ in set.union(*signs)):
        return True
    if all(map(noise.is_whole, plain.values.values())):  # labels alone cannot show that it does not
        return True
    twin = plain.target.side
    if plain.target.trace and twin.ask("has_rounded_constants", inputs=twin.feeds(plain.target.inputs))["answer"]:
        return True
    return rounds_unlike(plain.target, plain.source)


def rounds_unlike(model: ModelCall, other: ModelCall) -> bool:
    return (bend := _bend(model)) > _BENT and bend > 3 * _bend(other)


def _bend(model: ModelCall) -> float:
    """A model that hides no rounding answers twice the nudge with twice the change. This is the share that is off."""
    once, twice = (model.jittered(Jitter(0, "float32", _NUDGE + more)) for more in (0, 1))
    shares = [0.0]
    for name, centre in model.answer.outputs.items():
        if centre.dtype.kind == "f" and all(name in run and run[name].shape == centre.shape for run in (once, twice)):
            parts = blocks.zipped(twice[name], once[name], centre)
            off = sum(noise.summed_squares(far - near, near - own) for far, near, own in parts)
            shares.append((off / (noise.summed_squares(once[name], centre) + 1e-300)) ** 0.5)
    return max(shares)


def _shows_its_weights(target: Side, source: Side) -> bool:
    """A function may only pass its inputs on to a library that holds them."""
    ours, theirs = (sum(map(math.prod, side.ask("weight_shapes")["shapes"])) for side in (source, target))
    return bool(theirs >= _LEAST_SHOWN * ours)


def _cap(source: ModelCall) -> float | None:
    nodes = source.trace.nodes if source.trace else []
    is_capped = any(node.ranks is not None and (node.ranks[0], node.ranks[-1]) == (0, _RELU6) for node in nodes)
    return _RELU6 if is_capped else None


def _answers(twin: Side, both: ModelPair) -> bool:
    """A cast that is written into a model's code may not go with float32 weights."""
    try:
        twin.call(both.source.inputs)
    except Failed:
        return False
    return True


def _checked(both: ModelPair, narrow: str, twin: Side | None, pace: Pace) -> Unrounded:
    """Only the weights that are not simply the source's, as they are or rounded, are sent whole."""
    source, target, inputs = both.source.side, twin or both.target.side, both.source.inputs
    name, same = f"{target.name} in {narrow}", weights.identical(source.weights, target.weights)
    dtypes, unpaired = {}, set(same.unpaired_in_target)
    if unpaired and narrow != INTEGERS:
        rounded = weights.identical(source.weights_in(narrow), target.weights)
        dtypes = {own: narrow for own in same.unpaired if rounded.partners[own]}
        unpaired = unpaired.difference(*(rounded.partners[own] for own in dtypes))
    found = Unrounded(
        replace(source, rounding=name), twin, is_exact=bool(twin), passed=set(dtypes), processes=processes(both)
    )
    source.ask("take_rounding", target=name, dtypes=dtypes, inputs=source.feeds(inputs))

    others = [weight.name for weight in target.weights if weight.name in unpaired or weight.ranks is None]
    asked = target.ask("rounded_weights", unpaired=others, inputs=target.feeds(inputs) if narrow == INTEGERS else None)
    strangers: list[tuple[str, list[int]]] = []  # in a format that is known exactly, each with its sizes
    unknown, tied = [], _tied(both.source) if asked["sizes"] else []
    for number, (own, size) in enumerate(asked["sizes"].items()):
        pace(f"checking its rounded weights: {number} of {len(asked['sizes'])}")
        if size < _FEWEST and narrow != INTEGERS:
            found.is_exact, found.doubts.of_the_target[own] = False, unit_roundoff(narrow)
            continue
        weight = target.ask("rounded_weight", name=own)
        settled = [one for one in tied if same.partners.get(one) or one in found.passed]
        taken = _offered(source, name, weight, settled)
        if taken["partner"] in settled and taken["state"] in ("rounded", "rescaled"):
            _untie(found, own, weight, taken)
        if not _is_settled(found, own, weight, taken, narrow):
            unknown.append(own)
            strangers += [(own, sorted(weight["values"].shape))] if weight["groups"] else []

    matrices = {weight.name for weight in source.weights if sum(size > 1 for size in weight.shape) > 1}
    spare = [
        weight for weight in source.weights if weight.name in matrices - found.passed and weight.name in same.unpaired
    ]
    for own, sizes in strangers:
        if partner := next((one for one in spare if sorted(one.shape) == sizes and one.name not in found.wrong), None):
            found.wrong[partner.name] = f"its weight {own} is none of the source's"
            unknown.remove(own)
    if packed := [weight.name for weight in target.weights if weight.dtype == "uint32" and len(weight.shape) > 1]:
        why = (
            f"the codes in {listed(packed, 3)} are packed. Only a framework's own module, returned as it is, shows them"
        )
        found.gaps.append(Gap("check", CHECK, why, True))
    found.is_whole = matrices.intersection(same.unpaired) <= found.passed
    if unknown and not found.is_whole:
        why = f"the source has no partner within the format's step for {listed(unknown, 3)}"
        found.gaps.append(Gap("check", CHECK, why, narrow == INTEGERS))
    return found


def _tied(source: ModelCall) -> list[str]:
    """The weights that it reads in several places, as when its head is its table of embeddings."""
    uses = {
        (name, node.layer, node.op) for node in (source.trace.nodes if source.trace else ()) for name in node.weights
    }
    return [name for name, places in Counter(name for name, *_ in uses).items() if places > 1]


def _untie(found: Unrounded, name: str, weight: dict[str, Any], taken: dict[str, Any]) -> None:
    """The target rounds its copies of one weight differently. So the twin gets the source's values, where it can."""
    if found.twin and taken["instead"] is not None:
        twin, key = replace(found.twin, rounding=None), found.source.rounding
        if twin.ask("put_weight", target=key, name=name, values=taken["instead"])["is_stored"]:
            found.twin = replace(twin, rounding=key)
            return
    share = np.sqrt(np.square(weight["step"]).mean() / 12 / np.square(weight["values"]).mean())
    found.is_exact, found.doubts.shares[taken["partner"]] = False, float(share)


def _is_settled(found: Unrounded, name: str, weight: dict[str, Any], taken: dict[str, Any], narrow: str) -> bool:
    """Notes what the source has made of one weight, and says whether that leaves no gap."""
    state, partner, gain = taken["state"], taken["partner"], taken["gain"]
    if state == "drifted":
        how = f"{abs(gain - 1):.2%} off the gain that the source gives a channel"
        found.wrong[partner] = f"its weight {name} is {how}, as when a folded norm has another epsilon"
        state = "rescaled"
    if state in ("rounded", "rescaled") or (state == "wrong" and (taken["is_mostly_right"] or weight["groups"])):
        found.passed.add(partner)
    elif weight["half"]:
        found.doubts.of_the_target[name] = unit_roundoff(weight["half"])
    elif weight["values"].any():  # zeros may have any step
        found.doubts.steps[name] = float(np.max(weight["step"]))
    if state == "rounded":
        if not 1 / _SLIGHT < gain < _SLIGHT:
            found.is_exact, found.doubts.shares[partner] = False, _THREE_DIGITS
        found.gains |= {partner: gain} if gain != 1 else {}
        return True
    if state == "wrong" and taken["is_matrix"] and (narrow == INTEGERS or taken["is_mostly_right"] or weight["groups"]):
        is_shifted = taken["steps"] < 2 and not weight["groups"]
        how = "shifted" if is_shifted else f"up to {ratio_text(taken['steps'])} steps of its format"
        why = ", and rounding moves it by half a step" if weight["groups"] else ""
        found.wrong[partner] = f"its weight {name} is {how} from the source's {partner}{why}"
        return True
    if weight["groups"]:  # it is either wrong or a hole
        return False
    found.is_exact, found.doubts.shares[partner] = False, max(taken["doubt"], found.doubts.shares.get(partner, 0))
    return state == "rescaled" or not taken["is_matrix"]  # a bias may have been folded, and its step vouches for it
