"""What a correct port may do otherwise, each beside a wrong port that gets no such allowance."""

import numpy as np

from tensorparity._oracles.models import padding
from tensorparity._oracles.models.oracle import ModelOracle
from tensorparity._subjects.models.side import Side


def test_a_sigmoids_tail_has_an_absolute_error(judged):
    code = """
W = rng.standard_normal((8, 40)).astype("f") / 4
def inputs(): return {"x": rng.standard_normal((4, 8)).astype("f")}
def model(): return lambda x: 1 / (1 + np.exp(8 - x @ W))
def by_tanh(): return lambda x: (1 + np.tanh((x @ W - 8) / 2)) / 2
def shifted(): return lambda x: 1 / (1 + np.exp(8.01 - x @ W))
"""
    failing = judged(code, "by_tanh", "shifted")[1]
    assert (failing["by_tanh"], failing["shifted"]["inputs"]) == ({}, "mismatch")


def test_a_column_that_is_scaled_down_after_a_tanh_is_no_tail(judged):
    code = """
W = rng.standard_normal((8, 12)).astype("f") / 4
def inputs(): return {"x": rng.standard_normal((4, 8)).astype("f")}
def scaled(x, last):
    squashed = np.tanh(x @ W)
    return squashed * np.float32([1] * 11 + [last])
def model(): return lambda x: scaled(x, 1e-6)
def wrong(): return lambda x: scaled(x, 1.2e-6)
"""
    assert judged(code, "wrong")[1]["wrong"]["inputs"] == "mismatch"


def test_padding_may_not_win_where_the_source_gives_it_no_chance(judged):
    code = """
def inputs(): return {"x": rng.standard_normal((2, 7)).astype("f"), "mask": np.arange(7) < [[7], [4]]}
def chances(x, mask, filler):
    weights = np.exp(x) * mask
    return np.where(mask, weights / weights.sum(1, keepdims=True), np.float32(filler))
def model(): return lambda x, mask: chances(x, mask, 0)
def lower(): return lambda x, mask: chances(x, mask, -1)
def winning(): return lambda x, mask: chances(x, mask, 1)
"""
    failing = judged(code, "lower", "winning")[1]
    assert (failing["lower"], failing["winning"]["inputs"]) == ({}, "mismatch")


def test_a_router_whose_rounded_chances_tie_may_pick_another_expert(judged):
    code = """
GATE, EXPERTS = rng.standard_normal((8, 4)).astype("f") / 8, rng.standard_normal((4, 8, 8)).astype("f") / 3
def inputs(): return {"x": rng.standard_normal((8, 16, 8)).astype("f")}
def routed(x, dtype, shift=0):
    weights = np.exp(x.astype(dtype) @ GATE.astype(dtype))
    chosen = ((weights / weights.sum(-1, keepdims=True)).argmax(-1) + shift * (x[..., 0] > 2)) % 4
    return np.einsum("btd,btde->bte", x, EXPERTS[chosen]).astype(dtype)
def model(): return lambda x: routed(x, "f")
def rounded(): return lambda x: routed(x, "e")
def misrouted(): return lambda x: routed(x, "e", 1)
"""
    run, failing = judged(code, "rounded", "misrouted", dtypes=["float16"])
    assert (failing["rounded"], failing["misrouted"]["inputs"], "near ties" in run.text) == ({}, "mismatch", True)


def test_a_long_sum_may_be_added_in_any_order_but_not_be_off(judged):
    code = """
def inputs(): return {"x": rng.random((4, 60_000), "f")}
def model(): return lambda x: x.sum(-1)
def one_by_one(): return lambda x: x.cumsum(-1)[:, -1]
def lacks_a_term(): return lambda x: x.sum(-1) - x.mean(-1)
def in_half(): return lambda x: x.sum(-1).astype("e").astype("f")
"""
    run, failing = judged(code, "one_by_one", "lacks_a_term", "in_half")
    assert [cases.get("inputs") for cases in failing.values()] == [None, "mismatch", "mismatch"]
    assert (failing["one_by_one"], "a long sum" in run.text) == ({}, True)


def test_a_long_sum_over_a_silent_row_may_be_added_in_any_order(judged):
    code = """
B = rng.uniform(-0.1, 0.1, 250).astype("f")
def terms(x): return np.logaddexp(x + B, 0).reshape(len(x), -1)
def inputs(): return {"x": rng.standard_normal((2, 32, 250)).astype("f")}
def model(): return lambda x: terms(x).cumsum(-1, "d").astype("f")
def one_by_one(): return lambda x: terms(x).cumsum(-1)
"""
    run, failing = judged(code, "one_by_one")
    assert failing == {"one_by_one": {}}, run.text


def test_equal_scores_may_come_in_any_order_with_their_own_entries(judged):
    code = """
W, BOXES = rng.standard_normal((8, 30)).astype("f") * 9, rng.random((30, 4), "f")
def inputs(): return {"x": rng.standard_normal((2, 8)).astype("f")}
def top(x, order=1, boxes=1):
    scores = 1 / (1 + np.exp(-(x @ W)))
    places = np.broadcast_to(np.arange(30), scores.shape)
    ids, rows = (np.lexsort([sign * places, -scores])[:, :20] for sign in (order, boxes))
    return {"ids": ids, "found": np.dstack([BOXES[rows], np.take_along_axis(scores, ids, 1)])}
def model(): return lambda x: top(x)
def reversed_ties(): return lambda x: top(x, -1, -1)
def mixed_up(): return lambda x: top(x, -1, 1)
"""
    failing = judged(code, "reversed_ties", "mixed_up")[1]
    assert (failing["reversed_ties"], failing["mixed_up"]["inputs"]) == ({}, "mismatch")


def test_what_is_sorted_by_chance_or_by_summing_excuses_nothing(judged):
    code = """
def inputs(): return {"x": rng.random((2, 12), "f")}
def both(x): return {"few": np.sin(x[:, :4]), "times": np.cumsum(x, 1), "steps": np.cos(x)}
def spoiled(name, place):
    def call(x):
        outputs = both(x)
        outputs[name][place] += 1
        return outputs
    return call
def model(): return both
def last_row(): return spoiled("few", np.s_[-1, 1:])
def last_step(): return spoiled("steps", np.s_[0, -1])
"""
    assert [cases["inputs"] for cases in judged(code, "last_row", "last_step")[1].values()] == ["mismatch"] * 2


def test_a_sentinel_may_be_another_one_but_no_value_may_become_one(judged):
    code = """
W = rng.standard_normal((8, 6)).astype("f")
def inputs(): return {"x": rng.standard_normal((4, 8)).astype("f")}
def port(never=-1e9, huge=-3e9, row=-1e9):
    def call(x):
        logits, none = x @ W, np.float32([[row] * 6])
        logits[:, 0], logits[:, 1] = never, huge
        return np.concatenate([logits, none])
    return call
def model(): return port()
def infinite(): return port(-np.inf)
def lowest(): return port(np.finfo("f").min)
def mild(): return port(-50)
def overflowed(): return port(huge=-np.inf)
def no_choice(): return port(row=-np.inf)
"""
    failing = judged(code, "infinite", "lowest", "mild", "overflowed", "no_choice")[1]
    assert (failing.pop("infinite"), failing.pop("lowest")) == ({}, {})
    assert [cases["inputs"] for cases in failing.values()] == ["mismatch"] * 3


def test_a_model_of_single_tokens_shows_its_padding_by_what_it_pools(judged):
    code = """
W = rng.standard_normal((8, 8)).astype("f") / 3
def inputs(): return {"x": rng.standard_normal((2, 7, 8)).astype("f"), "mask": np.arange(7) < [[7], [4]]}
def port(kept):
    return lambda x, mask: {"y": x + np.tanh(x @ W) * kept(mask)[..., None], "load": np.exp(x / 32)[mask].mean(0)}
def model(): return port(np.ones_like)
def skips_padding(): return port(lambda mask: mask)
def skips_tokens(): return port(lambda mask: ~mask)
"""
    failing = judged(code, "skips_padding", "skips_tokens")[1]
    assert (failing["skips_padding"], failing["skips_tokens"]["inputs"]) == ({}, "mismatch")


def test_a_large_model_gets_fewer_runs_and_the_same_verdicts(judged, monkeypatch):
    code = """
W = rng.standard_normal((32, 40)).astype("f")
def inputs(): return {"x": rng.standard_normal((4, 32)).astype("f")}
def model(): return lambda x: x @ W
def wide(): return lambda x: (x.astype("d") @ W).astype("f")
def off_in_one_row(): return lambda x: x @ W * np.float32(1.0001 if len(x) == 1 else 1)
"""
    jitters, call = [], Side.call
    monkeypatch.setattr(ModelOracle, "is_small", False)
    monkeypatch.setattr(Side, "call", lambda *given: jitters.extend(given[2:]) or call(*given))
    run, failing = judged(code, "wide", "off_in_one_row")
    assert failing == {"wide": {}, "off_in_one_row": {"one-row": "mismatch"}}
    seeds = [jitter.seed for jitter in jitters]
    assert seeds.count(2) == 2 < seeds.count(0), run.text  # the first inputs, and the failure


def test_a_stray_low_value_in_the_padding_is_no_sentinel():
    value = np.random.default_rng(0).standard_normal((1, 4, 50))
    hidden = np.broadcast_to(np.arange(4)[:, None] < 2, value.shape)
    value[0, 0, 7] = -40
    assert (padding.free(hidden, value, np.zeros_like(value)) == hidden).all()
    assert not padding.free(hidden, np.where(hidden, -40, value), np.zeros_like(value)).any()
