"""The inputs that `compare` makes up, each with a bug that only it shows."""

import pytest

FIRST = "model/inputs/float32"

DECODER = """
E, Q = rng.standard_normal((300, 8)).astype("f"), rng.standard_normal((8, 8)).astype("f") / 3
def decode(input_ids, attention_mask, window=48, real=None):
    real = attention_mask > 0 if real is None else real
    x, back = E[input_ids], np.subtract.outer(*[np.arange(input_ids.shape[1])] * 2)
    weights = np.exp(x @ Q @ x.transpose(0, 2, 1) / 4) * ((back >= 0) & (back < window) & real[:, None] | (back == 0))
    return weights / weights.sum(-1, keepdims=True) @ x
def inputs(): return {"input_ids": rng.integers(16, size=(2, 16)), "attention_mask": np.ones((2, 16), "int64")}
def port(change): return lambda input_ids, attention_mask: change(input_ids, attention_mask)
def model(): return port(decode)
def wide(): return port(lambda ids, mask: decode(ids, mask).astype("d") * (1 + 1e-7))
def no_window(): return port(lambda ids, mask: decode(ids, mask, 10**6))
def counts(): return port(lambda ids, mask: decode(ids, mask, real=np.arange(ids.shape[1]) < mask.sum(1)[:, None]))
def spans():
    return port(lambda ids, mask: decode(ids, mask, real=(mask.cumsum(1) > 0) & (mask[:, ::-1].cumsum(1) > 0)[:, ::-1]))
def one_tile(): return port(lambda ids, mask: decode(ids, mask)[np.arange(len(ids)) % 64])
def short_table(): return port(lambda ids, mask: decode(np.minimum(ids, 298), mask))
def squeezing(): return port(lambda ids, mask: decode(ids, mask).squeeze(1 if ids.shape[1] == 1 else ()))
def replaying():
    kept = {}
    return port(lambda ids, mask: kept.setdefault((ids.shape, mask.tobytes()), decode(ids, mask)))
def overwriting(): return port(lambda ids, mask: (decode(ids, mask), mask.fill(0))[0])
"""


def test_the_cases_of_a_sequence_model(judged):
    targets = "wide", "no_window", "counts", "spans", "one_tile", "short_table", "squeezing", "replaying", "overwriting"
    run, failing = judged(DECODER, *targets)
    assert [list(failing[name]) for name in targets[:-1]] == [
        [],
        ["long"],
        ["left-padded", "mask-with-holes"],
        ["mask-with-holes"],
        ["ragged", "repeated-token", "large-batch"],
        ["vocabulary-ends"],
        ["one-token"],
        ["other-values"],
    ]
    assert run.result(FIRST, "overwriting")["symptom"] == "changed-input"


PICTURES = """
W = rng.standard_normal((3, 4)).astype("f")
def inputs(): return {"x": rng.standard_normal((1, 3, 8, 8)).astype("f")}
def features(x, top=np.inf): return np.clip(np.moveaxis(x[..., ::2, ::2], 1, -1) @ W, 0, top)
def model(): return lambda x: features(x - x.mean())
def even(): return lambda x: features((x - x.mean())[..., : x.shape[2] // 2 * 2, : x.shape[3] // 2 * 2])
def square(): return lambda x: (y := model()(x)).reshape(len(y), y.shape[2], y.shape[1], 4)
def clipped(): return lambda x: features(x - x.mean(), 20)
def frozen():
    means = {}
    return lambda x: features(x - means.setdefault(x.shape, x.mean()))
"""


def test_the_cases_of_a_vision_model(judged):
    failing = judged(PICTURES, "even", "square", "clipped", "frozen")[1]
    assert [list(cases) for cases in failing.values()] == [
        ["odd-size"],
        ["other-length", "odd-size", "large-picture"],
        ["larger-values"],
        ["other-values", "larger-values", "smaller-values"],
    ]


TABLE = """
W = rng.standard_normal((6, 3)).astype("f")
def inputs(): return {"x": rng.random((8, 6)).astype("f")}
def scores(x, fill=0.5, root=np.cbrt):
    filled = np.where(np.isnan(x), np.float32(fill), x)
    return root(filled) @ W
def model(): return lambda x: scores(x)
def wide(): return lambda x: scores(x.astype("d"))
def zero_filled(): return lambda x: scores(x, 0)
def not_filled(): return lambda x: np.cbrt(x) @ W
def unsigned(): return lambda x: scores(x, root=lambda x: np.cbrt(abs(x)))
"""


def test_the_cases_of_a_table_with_gaps(judged):
    failing = judged(TABLE, "wide", "zero_filled", "not_filled", "unsigned")[1]
    assert [list(cases) for cases in failing.values()] == [
        [],
        ["missing-values"],
        ["missing-values"],
        ["negative-values"],
    ]


def test_a_source_that_loses_a_nan_by_chance_gets_none(judged):
    code = """
W = rng.standard_normal((6, 3)).astype("f")
def inputs(): return {"x": rng.standard_normal((8, 6)).astype("f")}
def model(): return lambda x: np.where(x @ W > 0, x @ W, 0)
def port(): return lambda x: np.maximum(x @ W, 0)
"""
    assert judged(code, "port")[1] == {"port": {}}


TAGGER = """
W = rng.standard_normal((4, 5)).astype("f")
def inputs(): return {"x": rng.standard_normal((2, 9, 4)).astype("f"), "lengths": np.array([9, 9])}
def tag(x, lengths, blank=0):
    real = np.arange(x.shape[1]) < lengths[:, None]
    scores = (x * real[..., None]).cumsum(1) @ W
    return {"scores": scores * real[..., None], "tags": np.where(real, scores.argmax(-1), blank)}
def in_order(x, lengths, back):
    order = np.argsort(-lengths, kind="stable")
    return {name: array[back(order)] for name, array in tag(x[order], lengths[order]).items()}
def model(): return lambda x, lengths: tag(x, lengths)
def other_blank(): return lambda x, lengths: tag(x, lengths, -1)
def unsorted(): return lambda x, lengths: in_order(x, lengths, np.argsort)
def sorted_twice(): return lambda x, lengths: in_order(x, lengths, lambda order: order)
def skips_one(): return lambda x, lengths: tag(x * (lengths > 1)[:, None, None], lengths)
"""


def test_rows_of_many_lengths(judged):
    failing = judged(TAGGER, "other_blank", "unsorted", "sorted_twice", "skips_one")[1]
    assert [list(cases) for cases in failing.values()] == [[], [], ["ragged"], ["ragged"]]


CUSTOMERS = """
E = rng.standard_normal((6, 3)).astype("f")
def inputs(): return {"age": rng.normal(40, 10, (8, 1)).astype("f"), "visits": rng.integers(5, size=(8, 1))}
def score(age, visits, side="right"):
    return E[np.searchsorted([18, 30, 40, 50, 65], age[:, 0], side)] * np.log1p(visits.astype("f") + 1)
def model(): return lambda age, visits: score(age, visits)
def other_edge(): return lambda age, visits: score(age, visits, "left")
def in_a_byte(): return lambda age, visits: score(age, visits.astype("uint8"))
"""


def test_the_edges_of_buckets_and_large_counts(judged):
    failing = judged(CUSTOMERS, "other_edge", "in_a_byte")[1]
    assert [list(cases) for cases in failing.values()] == [["whole-values"], ["vocabulary-ends"]]


SOUND = """
W = rng.standard_normal((40, 3)).astype("f")
def inputs(): return {"wave": rng.standard_normal((2, 2000)).astype("f")}
def features(wave, floor=8):
    levels = np.log10(np.square(wave[:, : wave.shape[1] // 40 * 40].reshape(len(wave), -1, 40) @ W) + 1e-20)
    return np.maximum(levels, levels.max((1, 2), keepdims=True) - floor).mean(1)
def model(): return lambda wave: features(wave)
def no_floor(): return lambda wave: features(wave, 18)
def cut(): return lambda wave: features(wave[:, :8000])
"""


def test_the_cases_of_a_sound_model(judged):
    failing = judged(SOUND, "no_floor", "cut")[1]
    assert "smaller-values" in failing["no_floor"]
    assert list(failing["cut"]) == ["long"]


def test_a_picture_past_a_tile(judged):
    tiled = "def tiled(): return lambda x: features(x - x[..., :256, :256].mean())"
    assert list(judged(f"{PICTURES}\n{tiled}", "tiled")[1]["tiled"]) == ["large-picture"]


TABLES = """
E, S = rng.standard_normal((700, 4)).astype("f"), rng.standard_normal((3, 4)).astype("f")
def inputs(): return {"ids": rng.integers(9, size=(2, 6)), "type_ids": np.zeros((2, 6), "int64")}
def embed(ids, type_ids, table=E): return np.tanh(table[ids] + S[type_ids])
def model(): return lambda ids, type_ids: embed(ids, type_ids)
def two_segments(): return lambda ids, type_ids: embed(ids, np.minimum(type_ids, 1))
def lost_row(): return lambda ids, type_ids: embed(ids, type_ids, E * (np.arange(700) != 345)[:, None])
def unsigned(): return lambda ids, type_ids: embed(ids.astype("uint32"), type_ids)
"""


def test_every_row_of_a_small_table_is_tried_and_none_from_its_end(judged):
    failing = judged(TABLES, "two_segments", "lost_row", "unsigned")[1]
    assert [list(cases) for cases in failing.values()] == [["other-settings"], ["vocabulary-ends"], []]


def test_a_negative_id_where_the_source_takes_it_as_unknown(judged):
    code = """
E = rng.standard_normal((21, 4)).astype("f")
def inputs(): return {"kind": rng.integers(9, size=(8, 1))}
def model(): return lambda kind: E[np.where((kind < 0) | (kind > 20), 20, kind)]
def unsigned(): return lambda kind: E[np.minimum(kind.astype("uint32"), 20)]
def clipped(): return lambda kind: E[np.clip(kind, 0, 20)]
"""
    assert judged(code, "unsigned", "clipped")[1] == {"unsigned": {}, "clipped": {"vocabulary-ends": "mismatch"}}


@pytest.mark.parametrize("tokens", ["rng.integers(64, size=(2, 24))", "rng.standard_normal((2, 24, 8), 'f')"])
def test_one_token_crowds_an_expert(judged, tokens):
    code = f"""
E = rng.standard_normal((64, 8)).astype("f")
def inputs(): return {{"x": {tokens}}}
def routed(x, share):
    tokens = (E[x] if x.ndim == 2 else x).reshape(-1, 8)
    expert = tokens.argmax(-1)
    place = np.cumsum(expert[:, None] == np.arange(8), 0)[np.arange(len(tokens)), expert]
    return tokens * E[expert] * (place <= max(16, share * len(tokens)))[:, None]
def model(): return lambda x: routed(x, 1)
def capped(): return lambda x: routed(x, 0.5)
"""
    assert judged(code, "capped")[1] == {"capped": {"repeated-token": "mismatch"}}


def test_a_list_of_edges_grows_with_its_weights(judged):
    code = """
W = rng.standard_normal((4, 3)).astype("f")
def inputs():
    return {"x": rng.standard_normal((12, 4), "f"), "edges": rng.integers(12, size=(2, 20)), "w": rng.random(20, "f")}
def gathered(x, edges, w, most):
    into = edges[1] == np.arange(len(x))[:, None]
    return (into & (into.cumsum(1) <= most)) * w @ x[edges[0]] @ W
def model(): return lambda x, edges, w: gathered(x, edges, w, np.inf)
def sampled(): return lambda x, edges, w: gathered(x, edges, w, 25)
"""
    assert judged(code, "sampled")[1] == {"sampled": {"long": "mismatch"}}


def test_a_decoders_length_is_varied_apart_from_the_encoders(judged):
    code = """
table, places = rng.standard_normal((2, 300, 8), np.float32)

def decode(features, decoder_input_ids, known=300):
    assert features.shape[1] == 8
    at = np.minimum(np.arange(decoder_input_ids.shape[1]), known)
    return table[decoder_input_ids] + places[at] + features[:, None]

def model(): return lambda features, decoder_input_ids: decode(features, decoder_input_ids)
def short(): return lambda features, decoder_input_ids: decode(features, decoder_input_ids, known=32)
def inputs(): return {"features": rng.standard_normal((2, 8), np.float32), "decoder_input_ids": np.ones((2, 7), int)}
"""
    assert judged(code, "short")[1] == {"short": {"long-decoder": "mismatch"}}
