"""Tells a target's quantisation from its bugs, by taking the quantisation away from both sides.

The source gets the rounding of the target's weights, and the target's loader stops rounding its activations. The two
must then agree as any float32 models do.
"""

from dataclasses import dataclass, field, replace

from tensorparity._judge.models import precision
from tensorparity._judge.models.measuring import ModelPair
from tensorparity._judge.verdict import Fault
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.models.side import ModelEdit, Side
from tensorparity._subjects.process import model
from tensorparity._subjects.process.model import Failed
from tensorparity_core.text import listed
from tensorparity_reports.results.coverage import Gap

CHECK = "each weight"
_RELU6 = 6.0


@dataclass
class Dequantised:
    """What has come of checking each quantised weight of a target against the source's."""

    is_exact: bool = True  # each is the source's own but for its rounding, so float32's noise will do
    wrong: dict[str, Fault] = field(default_factory=dict)  # by the source's weight, as are the gains
    gains: dict[str, float] = field(default_factory=dict)  # the steps show whether the target makes up for one
    gaps: list[Gap] = field(default_factory=list)  # with any, the two cannot be compared without quantisation
    weights: int = 0


def check_weights(source: Side, target: Side) -> Dequantised:
    """The source keeps those that pass, under the target's name. Raises Died."""
    found, unknown = Dequantised(), []
    is_stored_rounded = (precision.INTEGERS, "weights") in precision.signs([], target.weights, {})  # but as floats
    if not target.can("unrounded") or source.description.recorded or is_stored_rounded:
        return Dequantised(gaps=[Gap("check", CHECK, "its quantisation cannot be undone", False)])
    try:
        for name in model.ask(target.process(), "quantised_weights", name=None)["names"]:
            weight = model.ask(target.process(), "quantised_weights", name=name)
            taken = model.ask(source.process(), "take_weight", owner=target.name, **weight)
            found.weights += 1
            found.is_exact &= taken["state"] == "rounded"
            partner = taken["partner"]
            if taken["gain"] != 1 and taken["state"] == "rounded":
                found.gains[partner] = taken["gain"]
            elif weight["values"].squeeze().ndim < 2:  # a bias may have been folded, and its step shows if it is wrong
                continue
            elif taken["state"] == "wrong":
                how_far = f"up to {taken['steps']:,.0f} steps of its format"
                found.wrong[partner] = Fault("values", f"its weight {name} is {how_far} from the source's {partner}")
            elif taken["state"] in ("near", "unknown"):
                unknown.append(name)
    except Failed as failure:
        return Dequantised(gaps=[Gap("check", CHECK, str(failure), True)])
    if unknown:
        why = f"the source has no partner within the format's step for {listed(unknown, 3)}"
        found.gaps.append(Gap("check", CHECK, why, True))
    return found


def without_quantisation(both: ModelPair) -> ModelPair:
    """After `check_weights`. Raises Failed and Died."""
    source, target = both.source.side, both.target.side
    source = replace(source, edits=(ModelEdit("taken", target.name, None, []),))
    rounded = ModelCall(source, both.source.inputs)
    nodes = rounded.trace.nodes if rounded.trace else []
    is_capped = any(node.ranks is not None and (node.ranks[0], node.ranks[-1]) == (0, _RELU6) for node in nodes)
    target = replace(target, edits=(ModelEdit("unrounded", "", _RELU6 if is_capped else None, []),))
    return both.between(rounded, ModelCall(target, both.source.inputs))
