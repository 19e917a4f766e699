"""Whether a model gives the same answer twice, and where it starts to vary if not."""

from tensorparity._judge.models import precision
from tensorparity._oracles.models import noise
from tensorparity._oracles.models.call import ModelCall
from tensorparity._subjects.process.model import Failed
from tensorparity_reports.results.compared import Culprit


def unsteadiness(model: ModelCall, dtype: str) -> Culprit | bool:
    """Whether a second call gives another answer, and where that starts if it can be traced."""
    side = model.side
    if side.description.recorded or not noise.differ(model.answer.outputs, side.call(model.inputs).outputs, dtype):
        return False
    try:
        node = model.first_unsteady()
    except Failed:
        node = None
    return Culprit(layer=node.layer, op=node.op, target=node.where) if node else True


def message(who: str, where: Culprit | bool) -> str:
    place = f", starting at {where.text}" if isinstance(where, Culprit) else ""
    return f"{who} gives another answer on a second call{place}"


def cause(where: Culprit | None) -> str | None:
    is_dropout = where and "drop" in f"{where.op} {where.layer.rpartition('.')[2]}".lower()
    return precision.TRAINING if is_dropout else None
