"""One catalogue words every built-in mistake, and holds nothing else. test_op_mistakes.py checks torch's offers."""

import re
import tomllib
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from tensorparity._causes.models import borders
from tensorparity._oracles import disk_cache
from tensorparity._subjects.plugins import registry
from tensorparity._subjects.process.model import Offer
from tensorparity._subjects.process.remote.models import settings, weight_mistakes
from tensorparity_core import catalogue
from tensorparity_specs import known
from tensorparity_specs.internal.suite import instances
from tensorparity_specs.internal.suspects import lineup

ROOT = Path(__file__).parents[2]
SOURCE = "".join(file.read_text() for part in ("runner", "specs", "plugins") for file in (ROOT / part).rglob("*.py"))
ENTRIES = catalogue.tables()["mistakes"]
SPECS = registry.load().specs


def offered(**fields):
    return msgspec.convert({"kind": "op", **fields, "key": "", "places": []}, Offer)


def test_every_entry_is_used():
    assert [name for name in ENTRIES if f'"{name}"' not in SOURCE] == []


def test_every_id_that_the_source_names_is_an_entry():
    makers = "known|switched|catalogued|suspect|mistake|fitted|offer|_of_mask|_of_padding"
    assert set(re.findall(rf'\b(?:{makers})\(\s*"([^"]+)"', SOURCE)) - ENTRIES.keys() == set()


def test_every_entry_has_a_sentence_and_a_fix():
    text = catalogue.FILE.read_text()
    indented = re.findall(r'^  "?([^"\s]+)"?\.summary', text, re.MULTILINE)
    for name, written in tomllib.loads(text)["mistakes"].items():
        assert written.keys() - {"usual"} == ({"summary"} if name in indented else {"summary", "fix"}), name


def test_an_indented_mistake_shares_the_fix_above_it():
    assert catalogue.entry("window-one-too-narrow").fix == catalogue.entry("window-ignored").fix


def test_no_id_is_both_current_and_former():
    current = {*ENTRIES, *(m.name for spec in SPECS.values() for m in (*spec.mistakes, *spec.rare_mistakes))}
    assert [name for name in current if catalogue.successors(name)] == []
    successors = {name for names in catalogue.tables()["formerly"].values() for name in names}
    assert {name for name in successors - current if not re.search(r"activation|\\1", name)} == set()


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_every_suspect_of_a_spec_is_worded(spec):
    for instance in {i.dtype: i for i in list(instances(spec))[::-1] if i.case.kind == "value"}.values():
        for suspect in lineup(spec, instance.arguments(0), instance.dtype, ()):
            assert "{" not in suspect.name + suspect.at(1.0).filled(suspect.summary + suspect.fix)


def test_the_mistakes_of_weights_inputs_and_outputs_are_worded():
    shapes = {"weight_ih": (24, 8), "weight_hh": (24, 8), "kernel": (4, 4, 3, 3), "gamma": 8, "bias": 8, "factor": 1}
    for names in (shapes, ["weight_ih"]):
        offers = weight_mistakes.offers({name: np.ones(shapes[name]) for name in names})
        assert all(offered(**offer).fix for offer, _ in [*offers, *weight_mistakes.between(["a"], ["b"], 1)])
    ids, image = np.ones((2, 5), int), np.ones((2, 3, 4, 4))
    inputs = {"input_ids": ids, "position_ids": ids, "attention_mask": ids, "image": image}
    offers = borders.offers(inputs, {"a": image, "b": image})
    assert len({(offer.kind, offer.key) for offer in offers}) == len(offers)
    assert all(offer.usual for offer in offers if offer.own is not None)


def test_a_loader_names_an_entry_or_brings_its_own_sentences():
    named = offered(name="partial-tile-of-{tile}-dropped", words={"tile": 64})
    assert (named.name, named.summary[:25]) == ("partial-tile-of-64-dropped", "keys come in tiles of 64,")
    assert offered(name="tanh-gelu").summary == "GELU is the tanh approximation"
    own = offered(name="epsilon", summary="it is off", fix="Mend it.")
    assert (own.summary, own.fix, own.usual) == ("it is off", "Mend it.", [])
    with pytest.raises(msgspec.ValidationError, match="has no mistake unheard-of"):
        offered(name="unheard-of")


def test_a_choice_of_a_loader_may_have_any_word():
    choices = {"gate_kind": {"relu": 1, "tanh-gelu": 2, "my-own": 3}}
    model = SimpleNamespace(choices=choices, parts=lambda: [("layer", SimpleNamespace(gate_kind=0))])
    offers = [offered(kind="setting", **setting.offer) for setting in settings.of(model)]
    assert [(offer.name, offer.summary) for offer in offers] == [
        ("relu-gate-kind", "the gate kind is relu"),
        ("tanh-gelu", "GELU is the tanh approximation"),
        ("my-own", "the gate kind is my-own"),
    ]


def test_a_missing_word_is_an_error():
    with pytest.raises(ValueError, match=r"needs a word for \{tile\}"):
        known("partial-tile-of-{tile}-dropped", print)


def test_a_change_to_the_catalogue_invalidates_stored_results(monkeypatch, tmp_path):
    before = disk_cache.code_digest()
    (tmp_path / "catalogue.toml").write_text("")
    monkeypatch.setattr(catalogue, "FILE", tmp_path / "catalogue.toml")
    assert disk_cache.code_digest.__wrapped__() != before
