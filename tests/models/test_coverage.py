"""A pass means that everything was checked: each way for a wrong model to slip through, and its correct twin."""

import numpy as np
import pytest

FIRST = "model/inputs/float32"


def gaps(result):
    return {(gap["part"], gap["name"], gap["hole"]) for gap in result["coverage"]["gaps"]}


TAGGER = """
U, V = (rng.standard_normal((8, 8)).astype("f") / 3 for _ in "UV")
def inputs():
    real = np.arange(9) < np.array([[9], [4], [6]])
    return {"x": rng.standard_normal((3, 9, 8)).astype("f"), "mask": real if REAL else ~real}
def tag(x, mask, gain=1.0, filler=0.0, residual=0.0):
    real = (mask == REAL)[..., None]
    state = np.tanh(np.cumsum(x @ U * real, axis=1) * np.float32(gain))
    return np.where(real, state, np.float32(filler)) @ V + np.float32(0.1) + np.float32(residual) * x
def model(): return lambda x, mask: tag(x, mask, residual=RESIDUAL)
def other_filler(): return lambda x, mask: tag(x, mask, filler=np.nan, residual=RESIDUAL)
def wrong_tokens(): return lambda x, mask: tag(x, mask, gain=2, residual=RESIDUAL)
def nan_tokens(): return lambda x, mask: tag(x, mask, gain=np.nan, residual=RESIDUAL)
def no_mask(): return lambda x: tag(x, np.full(x.shape[:2], REAL), residual=RESIDUAL)
"""


@pytest.mark.parametrize(("real", "residual"), [(True, 0), (False, 0), (True, 1), (False, 1)])
def test_only_the_side_that_the_source_shows_to_be_padding_is_excused(judged, real, residual):
    code = f"REAL, RESIDUAL = {real}, {residual}\n{TAGGER}"
    run, failing = judged(code, "other_filler", "wrong_tokens", "nan_tokens")
    assert failing["other_filler"] == {}
    assert failing["wrong_tokens"]["inputs"] == failing["nan_tokens"]["inputs"] == "mismatch"
    (gap,) = (gap for gap in run.result(FIRST, "other_filler")["coverage"]["gaps"] if gap["part"] == "elements")
    assert (gap["elements"], run.result(FIRST, "other_filler")["coverage"]["elements"]) == (8 * 8, 19 * 8)


def test_predictions_at_masked_positions_are_no_padding(judged):
    code = """
P = rng.standard_normal((512, 8)).astype("f")
def inputs(): return {"x": rng.standard_normal((2, 9, 8)).astype("f"), "mask": np.tile(np.arange(9) < 6, (2, 1))}
def fill(x, mask, gain):
    seen = (x * mask[..., None]).sum(1, keepdims=True)
    return np.where(mask[..., None], x + seen, np.tanh(seen * P[: x.shape[1]] * np.float32(gain)))
def model(): return lambda x, mask: fill(x, mask, 1)
def wrong(): return lambda x, mask: fill(x, mask, 2)
"""
    assert judged(code, "wrong")[1]["wrong"]["inputs"] == "mismatch"


def test_a_decoder_as_long_as_its_encoder_has_not_the_encoders_padding(judged):
    code = """
E = rng.standard_normal((50, 8)).astype("f")
def inputs():
    ids, whole = rng.integers(1, 50, (2, 2, 9)), np.ones((2, 9), "int64")
    return {"src": ids[0], "tgt": ids[1], "src_mask": whole * (np.arange(9) < [[9], [5]]), "tgt_mask": whole}
def decode(src, tgt, src_mask, tgt_mask):
    memory = (E[src] * src_mask[..., None].astype("f")).sum(1, keepdims=True)
    return np.tanh(np.cumsum(E[tgt] * tgt_mask[..., None].astype("f"), 1) / 3 + E[tgt] + memory / 3)
def port(change): return lambda src, tgt, src_mask, tgt_mask: change(src, tgt, src_mask, tgt_mask)
def model(): return port(decode)
def zeroes_its_padding(): return port(lambda *given: decode(*given) * given[3][..., None])
def zeroes_the_encoders(): return port(lambda *given: decode(*given) * given[2][..., None])
def ignores_its_mask(): return port(lambda *given: decode(*given[:3], np.ones_like(given[3])))
def one_length(): return port(lambda *given: decode(*given).reshape(*given[0].shape, 8))
"""
    failing = judged(code, "zeroes_its_padding", "zeroes_the_encoders", "ignores_its_mask", "one_length")[1]
    assert (failing["zeroes_its_padding"], failing["one_length"]) == ({}, {"odd-size": "error"})
    assert failing["zeroes_the_encoders"]["inputs"] == failing["ignores_its_mask"]["mask-with-holes"] == "mismatch"


def test_padding_under_an_added_mask_and_with_time_first_may_differ_but_not_lose_its_sentinel(judged):
    code = """
def inputs(): return {"x": rng.standard_normal((2, 7, 5)).astype("f"), "mask": np.zeros((2, 1, 1, 7), "f")}
def spans(x, mask, filler=1, lowest=-1e9):
    real = mask[:, 0, 0] == 0
    states = x + (x * real[..., None]).sum(1, keepdims=True)
    scores = states.sum(-1) if lowest is None else np.where(real, states.sum(-1), np.float32(lowest))
    return {"scores": scores, "states": np.where(real[..., None], states, filler * states).swapaxes(0, 1)}
def model(): return lambda x, mask: spans(x, mask)
def other_padding(): return lambda x, mask: spans(x, mask, 0, -np.inf)
def no_sentinel(): return lambda x, mask: spans(x, mask, 1, None)
"""
    failing = judged(code, "other_padding", "no_sentinel")[1]
    assert [list(cases) for cases in failing.values()] == [[], ["padded", "left-padded", "mask-with-holes", "ragged"]]


def test_inputs_that_were_given_at_their_neutral_values_are_varied(judged):
    code = """
def inputs():
    x = rng.standard_normal((2, 6, 4)).astype("f")
    return {"x": x, "state": np.zeros((2, 4), "f"), "lengths": np.array([6, 6]), "type_ids": np.zeros((2, 6), "int64")}
def run(x, state, lengths, type_ids, floor=1e-6):
    real = (np.arange(x.shape[1]) < lengths[:, None])[..., None]
    total = np.where(real, x * (1 + type_ids[..., None]).astype("f"), 0).sum(1) + state
    return total / np.maximum(np.abs(total).sum(-1, keepdims=True), np.float32(floor))
def port(change):
    return lambda x, state, lengths, type_ids: run(**(dict(x=x, state=state, lengths=lengths) | change(type_ids)))
def model(): return port(lambda types: dict(type_ids=types))
def no_state(): return port(lambda types: dict(type_ids=types, state=0))
def no_types(): return port(lambda types: dict(type_ids=0 * types))
def no_lengths(): return port(lambda types: dict(type_ids=types, lengths=np.array([999])))
def no_floor(): return port(lambda types: dict(type_ids=types, floor=0))
def declares_no_types(): return lambda x, state, lengths: run(x, state, lengths, np.zeros(x.shape[:2]))
"""
    failing = judged(code, "no_state", "no_types", "no_lengths", "no_floor", "declares_no_types")[1]
    expected = [
        ["other-settings"],
        ["other-settings"],
        ["other-length", "padded", "ragged", "long"],
        ["smaller-values"],
        [],
    ]
    assert [list(cases) for cases in failing.values()] == expected


def test_a_port_that_takes_no_mask_fails_where_there_is_padding(judged):
    code = f"REAL, RESIDUAL = True, 0\n{TAGGER}".replace("[[9], [4], [6]]", "[[9], [9], [9]]")
    run, failing = judged(code, "no_mask")
    assert failing["no_mask"] == {"left-padded": "mismatch", "mask-with-holes": "mismatch"}
    assert "it takes no mask" in run.text


def test_a_source_that_supports_only_padding_at_the_end_is_no_reference_for_other_masks(judged):
    code = """
W = rng.standard_normal((8, 8)).astype("f")
def inputs(): return {"x": rng.standard_normal((2, 9, 8)).astype("f"), "mask": np.ones((2, 9), "int64")}
def pool(x, keep): return (np.tanh(x @ W) * keep[..., None].astype("f")).sum(1)
def model(): return lambda x, mask: pool(x, np.arange(x.shape[1]) < mask.sum(1, keepdims=True))
def general(): return lambda x, mask: pool(x, mask)
"""
    run, _ = judged(code, "general")
    assert run.status == 0
    assert {("case", "left-padded", False), ("case", "mask-with-holes", False)} <= gaps(run.result(FIRST))


NEIGHBOURS = """
W = rng.standard_normal((12, 30)).astype("f") / 3
def inputs(): return {"x": rng.standard_normal((ROWS, 12)).astype("f")}
def answer(x, small, dtype="f"):
    y, rows, columns = x.astype(dtype) @ W, np.arange(len(x))[:, None], np.arange(30)
    return {
        "sentinel": np.where((rows + columns) % 10, y * 1e6 - 1e9, y * small["sentinel"]),
        "pixels": np.where(columns % 5 < 4, 640 + 100 * y, (0.5 + y / 10) * small["pixels"]),
        "row": y * np.where(rows == 0, 1e-3 * small["row"], 1),
    }
def port(dtype="f", **wrong):
    small = {"sentinel": 1, "pixels": 1, "row": 1} | wrong
    return lambda x: {name: y.astype("f") for name, y in answer(x, small, dtype).items()}
def model(): return port()
def wide(): return port("d")
def sentinel(): return port(sentinel=GAIN)
def pixels(): return port(pixels=GAIN)
def row(): return port(row=GAIN)
"""


@pytest.mark.parametrize(
    ("dtype", "gain", "rows"), [("float32", 1.0001, 40), ("float32", 1.0001, 2), ("float16", 1.3, 8)]
)
def test_a_large_element_lends_no_noise_to_a_small_one(judged, dtype, gain, rows):
    names = "sentinel", "pixels", "row"
    run, failing = judged(f"GAIN, ROWS = {gain}, {rows}\n{NEIGHBOURS}", "wide", *names, dtypes=[dtype])
    assert failing["wide"] == {}
    assert [run.result(f"model/inputs/{dtype}", name)["failed_outputs"] for name in names] == [[n] for n in names]


def test_an_output_that_is_nan_on_both_sides_is_a_hole_that_can_be_accepted(cli, port):
    code = """
    def inputs(): return {"x": -np.linspace(0.1, 1, 16, dtype="f").reshape(2, 8)}
    def model(): return lambda x: {"log": np.log(x), "twice": x * 2}
    """
    run = cli("compare", port(code), "my_port.py")
    assert (run.status, run.statuses["inconclusive"]) == (2, 1)
    assert ("output", "log", True) in gaps(run.result(FIRST))
    assert run.stdout.startswith("INCOMPLETE")
    assert "hole: log in inputs log has no finite element" in run.text
    cli("accept", "tensorparity-report")
    assert cli("compare", "my_port.py", "my_port.py").status == 0


def test_a_specs_output_that_is_nan_on_both_sides_is_a_hole_too(cli, tmp_path):
    (tmp_path / "pair.py").write_text(
        "import numpy as np\nfrom tensorparity_specs import Case, Output, Spec\n"
        "SPEC = Spec(name='pair', family='own', summary='A root and a square', cases=[Case('negative')],\n"
        "    inputs=lambda draw: {'x': -np.abs(draw.normal(8))},\n"
        "    reference=lambda fp, x: {'root': fp(np.sqrt(x)), 'square': fp(x * x)},\n"
        "    outputs=lambda **_: {'root': Output(['n']), 'square': Output(['n'])})\n"
    )
    (tmp_path / "port.py").write_text("import numpy as np\ndef pair(x): return {'root': x * np.nan, 'square': x * x}")
    run = cli("run", "-s", "pair.py", "-b", "port.py", "--dtype", "float32")
    assert (run.status, list(run.statuses)) == (2, ["inconclusive"]), run.text
    assert gaps(run.results[0]) == {("output", "root", True)}


def test_outputs_that_are_left_out_added_or_renamed(judged):
    code = """
W = rng.standard_normal((8, 8)).astype("f")
def inputs(): return {"x": rng.standard_normal((2, 8)).astype("f")}
def giving(**more): return lambda x: {"logits": x @ W, **{name: make(x) for name, make in more.items()}}
def model(): return giving(pooler_output=np.tanh)
def left_out(): return giving()
def added(): return giving(pooler_output=np.tanh, more=np.sin)
def renamed(): return giving(features=np.tanh)
def renamed_and_off(): return giving(features=lambda x: np.tanh(x) * 1.01)
def unrelated(): return giving(features=np.cos)
def reshaped(): return giving(features=lambda x: x[:, :3])
def pooled_otherwise(): return giving(sentence_embedding=np.cos)
"""
    targets = "left_out", "added", "renamed", "pooled_otherwise", "renamed_and_off", "unrelated", "reshaped"
    run, failing = judged(code, *targets)
    assert [failing[name].get("inputs") for name in targets] == [*[None] * 4, "mismatch", *["inconclusive"] * 2]
    assert ("output", "pooler_output", False) in gaps(run.result(FIRST, "left_out"))


def test_an_inner_tensor_of_a_dump_cannot_stand_in_for_its_output(cli, network, tmp_path):
    network("a.py", "def model(): return lambda x: {'scores': forward(x)}")
    parts = {}
    exec((tmp_path / "a.py").read_text(), parts)
    right = parts["forward"](**parts["inputs"]())
    np.savez(tmp_path / "named.npz", head_out=right, output=right[::-1])
    np.savez(tmp_path / "unnamed.npz", t1=right, t2=right[::-1])
    np.savez(tmp_path / "right.npz", t1=right[::-1], t2=right)
    run = cli("compare", "a.py", "named.npz", "unnamed.npz", "right.npz")
    assert [result["status"] for result in run.results] == ["mismatch", "inconclusive", "pass"]


def test_a_target_must_take_every_shape_that_it_does_not_declare_fixed(cli, network):
    code = "def model(): return lambda x: forward(x.reshape(2, 5, 24))"
    run = cli("compare", "source.py", network("b.py", code))
    assert (run.status, run.result("model/one-row/float32")["status"]) == (1, "error")
    assert "declare its shapes with INPUT_SHAPES" in run.text
    run = cli("compare", "source.py", network("b.py", f"{code}\nINPUT_SHAPES = {{'x': [2, 5, 24]}}"))
    assert (run.status, "Warning" in run.text) == (0, False)
    assert ("case", "one-row", False) in gaps(run.result(FIRST))

    code = "def model(): return lambda x: forward(x[:8, :40])\nINPUT_SHAPES = {'x': [range(1, 9), range(1, 41), 24]}"
    run = cli("compare", "source.py", network("b.py", code))
    assert (run.status, run.result("model/long/float32")["coverage"]["elements"]) == (0, 2 * 35 * 24)
    for shapes, message in [("{'y': [2]}", "which is no input"), ("{'x': 2}", "cannot be read")]:
        assert message in cli("compare", "source.py", network("b.py", f"{code}\nINPUT_SHAPES = {shapes}")).text


@pytest.mark.parametrize("kind", ["int64", "float32"])
def test_near_ties_excuse_only_a_share_of_the_labels(judged, kind):
    code = f"""
W = rng.standard_normal((16, 1)).astype("f") * (1 + 0.001 * rng.standard_normal((16, 2))).astype("f")
def inputs(): return {{"x": rng.standard_normal((12, 16)).astype("f")}}
def model(): return lambda x: (x @ W).argmax(-1).astype("{kind}")
def opposite(): return lambda x: (x @ W).argmin(-1).astype("{kind}")
def past_a_tile(): return lambda x: (opposite() if len(x) > 32 else model())(x)
"""
    run, failing = judged(code, "opposite", "past_a_tile", dtypes=["bfloat16"])
    assert failing["past_a_tile"] == {"large-batch": "inconclusive"}
    assert failing["opposite"]["inputs"] == "inconclusive"
    assert "12 of the 12 elements of output differ" in run.text


def test_the_search_below_the_noise_has_no_clock(cli, network):
    louder = network("b.py", "def model(): return lambda x: forward(x) * np.float32(1.1)")
    run = cli("compare", "source.py", louder, "--dtype", "bfloat16", "--search-time", 0)
    result = run.result("model/inputs/bfloat16")
    assert (result["status"], result["error_ratio"] < 16) == ("mismatch", True)


def test_larger_values_stay_where_the_source_is_finite_and_float16_holds_them(judged):
    code = """
def inputs(): return {"x": np.linspace(-1, 1, 64, dtype="f").reshape(2, 32) * 4}
def model():
    def call(x):
        grown = np.exp(x)
        return grown / grown.sum(-1, keepdims=True)
    return call
def same(): return model()
"""
    run, _ = judged(code, "same", dtypes=["float32", "float16"])
    assert (run.status, run.result("model/larger-values/float32")["status"]) == (0, "pass")
    assert ("case", "larger-values", False) in gaps(run.result("model/inputs/float16"))


def test_padding_is_found_where_the_positions_are_given_too(judged):
    code = """
E = rng.standard_normal((50, 8)).astype("f")
def inputs():
    mask = np.array([[1] * 6, [0, 0, 1, 1, 1, 1]])
    return {"ids": rng.integers(50, size=(2, 6)), "mask": mask, "position_ids": np.tile(np.arange(6), (2, 1))}
def decode(ids, mask, position_ids):
    back = (position_ids[:, :, None] - position_ids[:, None]).astype("f")
    seen = np.tri(ids.shape[1], dtype=bool) & (mask[:, None] > 0)
    return E[ids] + (np.cos(back) * seen) @ E[ids]
def model(): return decode
def zeroed(): return lambda ids, mask, position_ids: decode(ids, mask, position_ids) * mask[..., None]
"""
    assert judged(code, "zeroed")[1] == {"zeroed": {}}
