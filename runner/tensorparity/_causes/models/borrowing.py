"""Puts the target's own weights into the source, where the two hold different ones."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from tensorparity._causes.models import changes
from tensorparity._locate.weights import Weights
from tensorparity._subjects.models.side import Side
from tensorparity._subjects.process.model import Failed, Node, Offer, Spot
from tensorparity_core.array_files import Array
from tensorparity_core.suspects import Suspect
from tensorparity_core.text import listed

_LARGEST = 2**25  # elements
_MOST_TRIED = 8
_UNRELATED = 0.3  # a correlation; a few values reach more by chance


def suspects(source: Side, target: Side, node: Node, paired: Weights, near: Sequence[str] = ()) -> Iterator[Suspect]:
    """For the weights of this op that have no partner, or none in use. `near` are the target's likeliest ones."""
    ours = {weight.name: weight for weight in source.weights}
    theirs = {weight.name: weight for weight in target.weights}
    unused = [name for name in node.weights if near and paired.partners.get(name, set(near)).isdisjoint(near)]
    names = [name for name in node.weights if name in (*paired.unpaired, *unused) and ours[name].size <= _LARGEST]
    spare = list(dict.fromkeys([*near, *paired.unpaired_in_target]))

    def likeliest(name: str) -> list[str]:
        fitting = [other for other in spare if other in theirs and theirs[other].size == ours[name].size]
        return sorted(fitting, key=lambda other: not other.endswith(name))[:2]

    choices = [likeliest(name) for name in names]
    for chosen in itertools.islice(itertools.product(*choices), _MOST_TRIED) if names else ():
        if len(set(chosen)) < len(chosen):
            continue
        try:
            own, other = source.whole_weights(names), target.whole_weights(chosen)
        except Failed:
            return
        for arrays in itertools.islice(itertools.product(*map(_layouts, own, other)), 4):
            owners = [name for name, partners in paired.partners.items() if partners.intersection(chosen)]
            yield _suspect(node, names, chosen, own, list(arrays), owners if len(owners) == len(names) else [])


def _layouts(like: Array, array: Array) -> list[Array]:
    """Those that fit, the one that is most like the source's first."""
    if sum(size > 1 for size in like.shape) < 2:
        return [array.reshape(like.shape)]
    turned = [array.transpose(order) for order in itertools.permutations(range(array.ndim))]
    fitting = [array for array in turned if array.shape == like.shape]
    return sorted(fitting, key=lambda array: -_correlation(like, array))[:4]


def _correlation(a: Array, b: Array) -> float:
    x, y = (array.flat[:65536].astype(np.float64) for array in (a, b))
    return float(np.cov(x, y)[0, 1] / (x.std() * y.std())) if x.std() and y.std() else 0.0


def _suspect(
    node: Node, names: list[str], chosen: Sequence[str], own: list[Array], arrays: list[Array], owners: list[str]
) -> Suspect:
    """`owners` are the source's other weights that hold the chosen ones' values."""
    pairs = zip(own, arrays, strict=True)
    unrelated = all(abs(_correlation(a, b)) < min(max(_UNRELATED, 3 / a.size**0.5), 0.8) for a, b in pairs)
    gap = max(float(np.abs(a - b).max()) for a, b in zip(own, arrays, strict=True))
    name, words = "different-weight", {"weights": listed(names), "theirs": listed(chosen), "gap": f"{gap:.3g}"}
    if owners:
        name, words = "wrong-weight", {"wrong": f"the values of {listed(owners)}", "right": listed(names)}
    elif unrelated:
        name, words["instead"] = "weight-not-loaded", f"unrelated values stand in its {listed(chosen)}"
    spots = [Spot(node.site, node.layer, names)]
    key = f'["given", {hash(arrays[0].flat[:64].tobytes())}]'
    return changes.suspect(Offer("weight", key, name, spots, words), spots, arrays)
