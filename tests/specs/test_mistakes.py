"""The cases tell the known mistakes apart, and the judge names the one that a port makes."""

from itertools import combinations

import pytest

from tensorparity._authoring.selftest import Imitation
from tensorparity._causes.specs.causes import AnsweredCall, fits, shows
from tensorparity._oracles.drawing import draw
from tensorparity._oracles.spec import SpecOracle
from tensorparity._subjects.plugins import registry
from tensorparity_specs.internal.suite import instances

SPECS = registry.load().specs


def answered(mistake, instance):
    """A case as answered by a port with this mistake."""
    spec, arguments = instance.spec, draw(instance, 0)
    expectation = SpecOracle(spec).expect(arguments, instance.dtype, instance.case.kind == "gradient")
    answer = Imitation(mistake.reference, instance.dtype).call(spec, arguments, expectation.cotangents)
    return AnsweredCall(spec, SpecOracle(spec), instance.dtype, arguments, expectation, answer.outputs)


def separates(answered, first, second):
    return answered.outputs and (shows(first, answered) or shows(second, answered)) and not fits(second, answered)


@pytest.mark.parametrize("spec", SPECS.values(), ids=SPECS)
def test_some_case_separates_each_pair_of_mistakes(spec):
    cases = [i for i in instances(spec) if i.case.kind in ("value", "gradient")]
    pairs = list(combinations(spec.mistakes, 2))
    for instance in (i for i in cases if i.dtype in ("float32", "int64", "int32")):
        answers = {first: answered(first, instance) for first in {first for first, _ in pairs}}
        pairs = [(first, second) for first, second in pairs if not separates(answers[first], first, second)]
    assert [(first.name, second.name) for first, second in pairs] == []


TOKENIZER = """
import unicodedata
from tensorparity_specs._catalog.bert.bert_tokenize import reference

def normalised(text, lower_case):
    return {change}

def bert_tokenize(text_a, text_b, vocab, max_length, lower_case):
    text_a, text_b = (texts and [normalised(text, lower_case) for text in texts] for texts in (text_a, text_b))
    return reference(None, text_a, text_b, vocab, max_length, lower_case)
"""


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("unicodedata.normalize('NFC', text)", "composed-to-nfc"),
        ("unicodedata.normalize('NFD', text)", "always-decomposed"),
        ("unicodedata.normalize('NFKC', text)", "compatibility-folding"),
        ("unicodedata.normalize('NFKC', text) if lower_case else text", "compatibility-folding"),
        # This is NFC on one case, and not on another.
        ("text.replace('e\\u0301', '\\u00e9')", None),
    ],
)
def test_a_tokenizers_normal_form_is_named(cli, port, change, cause):
    run = cli("run", "-b", port(TOKENIZER.format(change=change)), "-s", "bert_tokenize", "-j", 1)
    assert {result["cause"] for result in run.results if result["status"] == "mismatch"} == {cause}
