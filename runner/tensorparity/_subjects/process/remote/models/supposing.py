"""Lists the mistakes that a port of this model could have, and makes them in the model for one call."""

from __future__ import annotations

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np

from . import settings, tables, weight_mistakes
from .deferred import held
from .recorder import Recorder

_NEIGHBOURS = 2  # on each side, among the ops whose weights have the same shapes


def survey(model: Any, recorder: Recorder, arrays: dict[str, Any]) -> list[dict[str, Any]]:
    """Each mistake once, with all of the places where it can be made. `recorder` has traced a call."""
    found: dict[str, dict[str, Any]] = {}
    turns = itertools.count()

    def add(kind: str, offer: dict[str, Any], site: str, layer: str, handle: Any, other: str = "") -> None:
        key = json.dumps(offer["key"])
        op = site.split("|")[1] if site else ""
        entry = found.setdefault(f"{kind} {op} {key}", {**offer, "kind": kind, "key": key, "places": []})
        entry["places"].append({"site": site, "layer": layer, "handle": handle, "other": other, "turn": next(turns)})

    for site, layer, offer in recorder.offers:
        add("op", offer, site, layer, site)
    for number, setting in enumerate(settings.of(model)):
        add("setting", setting.offer, "", setting.layer, number)
    for (layer, base), names in _tables(held(arrays)).items():
        words = {"where": " where the table is built"}
        offer = {"key": ["base", base], "name": "rope-base", "words": words, "own": base, "logarithmic": True}
        add("weight", offer, "", layer, names)
    alike = defaultdict(list)
    for node in {node["site"]: node for node in recorder.nodes if node["weights"]}.values():
        for offer, names in weight_mistakes.offers({name: arrays[name] for name in node["weights"]}):
            add("weight", offer, node["site"], node["layer"], names)
        alike[node["op"], tuple(arrays[name].shape for name in node["weights"])].append(node)
    for nodes in alike.values():
        for node, other, key in _neighbours(nodes):
            for offer, names in weight_mistakes.between(node["weights"], other["weights"], key):
                add("weight", offer, node["site"], node["layer"], names, other["layer"] or other["weights"][0])
    return list(found.values())


def _tables(arrays: dict[str, Any]) -> dict[tuple[str, float], list[str]]:
    """The names of the tables of positions, by their layer and base. Cosines and sines are built together."""
    found = defaultdict(list)
    for name, array in arrays.items():
        if table := tables.read(array):
            found[name.rpartition(".")[0], table.base].append(name)
    return found


def _neighbours(nodes: list[dict[str, Any]]) -> Iterator[tuple[dict[str, Any], dict[str, Any], Any]]:
    """The ops just before and after, and the same op in the blocks before and after."""
    blocks = defaultdict(list)
    for node in nodes:
        blocks[re.sub(r"\.\d+", "", node["layer"])].append(node)
    for kind, group, reach in [("near", nodes, _NEIGHBOURS), *(("block", group, 1) for group in blocks.values())]:
        for number, node in enumerate(group):
            for other in range(max(number - reach, 0), min(number + reach + 1, len(group))):
                if group[other]["weights"] != node["weights"]:
                    yield node, group[other], [kind, other - number]


def of_ops(edits: list[dict[str, Any]]) -> dict[str, list[tuple[Any, float | None]]]:
    """By site, the keys and values that a loader's tracing is to apply."""
    by_site = defaultdict(list)
    for edit in (edit for edit in edits if edit["kind"] == "op"):
        for site in edit["handles"]:
            by_site[site].append((json.loads(edit["key"]), edit["value"]))
    return dict(by_site)


@contextmanager
def applied(edits: list[dict[str, Any]], model: Any, arrays: dict[str, Any]) -> Iterator[None]:
    """Changes settings, and weights in place, and puts them back."""
    with ExitStack() as undo:
        held = settings.of(model) if any(edit["kind"] == "setting" for edit in edits) else []
        if changes := {edit["key"]: edit["handles"][0] for edit in edits if edit["kind"] == "config"}:
            undo.enter_context(model.configured(changes))
        for edit in edits:
            if edit["kind"] == "setting":
                for setting in (held[number] for number in edit["handles"]):
                    undo.callback(setting.put, setting.own)
                    setting.put(edit["value"] if setting.other is None else setting.other)
            elif edit["kind"] == "weight":
                for names in dict.fromkeys(map(tuple, edit["handles"])):
                    before = [arrays[name].copy() for name in names]
                    after = _changed(json.loads(edit["key"]), edit["value"], list(map(np.asarray, before)))
                    for name, old, new in zip(names, before, after):
                        undo.callback(arrays[name].__setitem__, ..., old)
                        arrays[name][...] = new
        yield


def _changed(key: list[Any], value: Any, arrays: list[Any]) -> list[Any]:
    if key[0] == "base":
        return [tables.rebuilt(array, value) for array in arrays]
    return weight_mistakes.changed(key, value, arrays)
