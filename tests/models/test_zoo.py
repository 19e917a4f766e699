"""Real frameworks: each correct port passes, and each planted bug is caught and placed.

benchmarks/planted_models.py runs all of the bugs. Here each port gets a few.
"""

import pytest

pytestmark = pytest.mark.frameworks

BUGS = {
    "rescnn_keras": ["default_epsilon", "shortcut_dropped", "flatten_order"],
    "decoder_numpy": ["norm_epsilon", "kv_heads_tiled", "output_not_transposed"],
    "vit_flax": ["qkv_split_by_head"],
    "seq2seq_paddle": ["sinusoids_concatenated", "dropout_downscales"],
    "speech_keras": ["recurrent_bias_dropped"],
    "unet_rewrite": ["half_pixel_resize", "skip_order"],
    "hf_minilm": ["tanh_gelu"],
    "hf_resnet50": ["norm_epsilon"],
    "hf_smollm2": ["default_rope_theta"],
}


@pytest.mark.parametrize("name", BUGS)
def test_a_port_and_its_bugs(cli, zoo, tmp_path, name):
    run = cli("compare", *zoo.words(name, ["model", *BUGS[name]], tmp_path))
    assert run.status == 1, run.text
    right, *wrong = (backend["name"] for backend in run.report["backends"])
    assert {result["status"] for result in run.results if result["backend"] == right} == {"pass"}
    placed = [run.result("model/inputs/float32", backend)["culprit"]["layer"] for backend in wrong]
    assert placed == [zoo.PORTS[name]["bugs"][bug] for bug in BUGS[name]]
