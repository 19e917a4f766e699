"""What is said of a model that does not give the same answer twice."""

from tensorparity._judge.models import precision
from tensorparity_reports.results.compared import Culprit


def message(who: str, where: Culprit | bool) -> str:
    place = f", starting at {where.text}" if isinstance(where, Culprit) else ""
    return f"{who} gives another answer on a second call{place}"


def cause(where: Culprit | None) -> str | None:
    is_dropout = where and "drop" in f"{where.op} {where.layer.rpartition('.')[2]}".lower()
    return precision.TRAINING if is_dropout else None
