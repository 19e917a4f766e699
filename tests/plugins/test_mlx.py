"""Modules and mlx-lm's folders, on the real MLX."""

import json
import shutil

import pytest

import tensorparity

pytestmark = [pytest.mark.frameworks, pytest.mark.slow]

CONVERT = """
import sys
from mlx_lm import convert
convert(sys.argv[1], "half", dtype="bfloat16")
convert(sys.argv[1], "four", quantize=True, dtype="bfloat16")
convert(sys.argv[1], "eight", quantize=True, q_bits=8, dtype="float16")
"""


@pytest.fixture(scope="module")
def folders(zoo, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mlx")
    zoo.run("mlx", "-c", CONVERT, tiny / "llama", cwd=folder)
    return folder


@pytest.fixture
def changed(folders, tmp_path):
    """A copy of the 4-bit folder, with other entries in one of its JSON files."""

    def copy(name, file="config.json", **entries):
        path = shutil.copytree(folders / "four", tmp_path / name) / file
        path.write_text(json.dumps(json.loads(path.read_text()) | entries))
        return tmp_path / name

    return copy


@pytest.mark.usefixtures("first_inputs_only")
def test_a_module_and_its_bugs(zoo, verdicts):
    names = ["model", "tanh_gelu", "default_epsilon", "quantised", "quantised_unscaled"]
    targets = [f"{zoo.FOLDER}/vit_mlx.py:{name}" for name in names]
    found = verdicts(tensorparity.compare(zoo.FOLDER / "vit.py", *targets, min_snr=10, search_time=100))
    assert list(found.values()) == [
        set(),
        {("tanh-gelu", "blocks.1.mlp.act")},
        {("epsilon", "blocks.0.norm2")},
        set(),
        {("attention-scale", "blocks.2.attn")},
    ]


@pytest.mark.usefixtures("first_inputs_only")
def test_a_module_in_half_precision_is_followed_and_can_be_the_source(zoo, verdicts):
    port = zoo.FOLDER / "vit_mlx.py"
    report = tensorparity.compare(port, f"{port}:model", dtypes=["bfloat16"])
    assert tensorparity.exit_status(report) == 0
    assert "It was followed in" in report.model.outcomes[0].notes[0]


@pytest.mark.usefixtures("first_inputs_only")
def test_packed_codes_behind_a_function_are_a_hole_and_no_bug(zoo):
    (result,) = tensorparity.compare(zoo.FOLDER / "vit.py", f"{zoo.FOLDER}/vit_mlx.py:wrapped", min_snr=10).results
    assert (result.status, "are packed" in result.message) == ("inconclusive", True)


def test_a_quantised_folder_passes_through_its_cache(cli, tiny, folders):
    run = cli("compare", tiny / "llama", folders / "four", "--min-snr", 8, "--text", "The ferry", "--text", "at 89.")
    assert run.status == 0, run.text
    assert {"tokens", "prompt-then-tokens", "long-in-pieces"} < {result["case"].split("/")[1] for result in run.results}


@pytest.mark.usefixtures("first_inputs_only")
def test_other_formats_pass_and_a_wrong_setting_is_named(tiny, folders, changed, verdicts):
    wrong = changed("base", rope_theta=30000), changed("epsilon", rms_norm_eps=1e-4)
    found = verdicts(tensorparity.compare(tiny / "llama", folders / "half", folders / "eight", *wrong, min_snr=8))
    causes = {name: {cause for cause, _ in own} for name, own in found.items()}
    assert causes == {"half": set(), "eight": set(), "base": {"rope-base"}, "epsilon": {"epsilon"}}
    assert found["epsilon"] == {("epsilon", "model.layers.0.input_layernorm")}


def test_bad_folders_get_their_cause_and_no_code_is_run(changed, refusal, tmp_path):
    own = changed("own", model_file="trap.py")
    (own / "trap.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert "has code of its own, trap.py, which is never run" in refusal(own)
    assert not (tmp_path / "ran").exists()
    assert "Model type acme not supported" in refusal(changed("unknown", model_type="acme"))
    weights = changed("cut") / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:20_000])
    assert "model.safetensors is truncated" in refusal(weights.parent)
