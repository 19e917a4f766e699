"""What comes before and after a Hugging Face model: sounds, pictures and a sentence's pooling."""

import shutil
import wave

import numpy as np
import pytest

import tensorparity
from tensorparity._workloads.readers import sounds
from tensorparity_core.errors import UsageError

MINILM, WHISPER = "sentence-transformers/all-MiniLM-L6-v2", "openai/whisper-tiny"
POOLED = f"""
import torch, transformers

class Pooled(torch.nn.Module):
    def __init__(self, how):
        super().__init__()
        self.how, self.bert = how, transformers.AutoModel.from_pretrained({MINILM!r})

    def forward(self, input_ids, attention_mask, token_type_ids):
        tokens = self.bert(input_ids, attention_mask, token_type_ids)[0]
        mask = torch.ones_like(attention_mask) if self.how == "padding" else attention_mask
        mean = tokens[:, 0] if self.how == "first" else (tokens * mask[..., None]).sum(1) / mask.sum(1, keepdim=True)
        return mean if self.how == "long" else mean / mean.norm(dim=1, keepdim=True)

def model(): return Pooled("").eval()
def padding(): return Pooled("padding").eval()
def first(): return Pooled("first").eval()
def long(): return Pooled("long").eval()

def both():
    net = model()
    return lambda input_ids: dict(net.bert(input_ids), sentence_embedding=net.bert(input_ids)[0][:, 0])
"""


def write(path, rate=44_100, seconds=1.0, channels=2, width=2):
    """A tone of 440 Hz."""
    tone = np.sin(2 * np.pi * 440 * np.arange(int(rate * seconds)) / rate).repeat(channels)
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        codes = (tone * 2**30).astype("<i4").view(np.uint8).reshape(-1, 4)[:, -width:]
        file.writeframes((codes ^ 128 if width == 1 else codes).tobytes())
    return path


@pytest.mark.parametrize(("rate", "channels", "width"), [(16_000, 1, 2), (44_100, 2, 2), (48_000, 2, 3), (8000, 1, 1)])
def test_a_sound_is_the_same_however_it_was_saved(tmp_path, rate, channels, width):
    samples = sounds.read(write(tmp_path / "tón.wav", rate, 1, channels, width), 16_000, pytest.fail)
    assert abs(len(samples) - 16_000) < 4
    assert np.abs(np.fft.rfft(samples, 16_000)).argmax() == 440
    assert samples.std() == pytest.approx(0.5 / 2**0.5, rel=0.03)


def test_a_long_sound_is_cut_and_a_bad_one_refused(tmp_path):
    warnings = []
    assert len(sounds.read(write(tmp_path / "long.wav", 8000, 40), 16_000, warnings.append)) == 30 * 16_000
    assert warnings == ["Only the first 30 seconds of long.wav are used."]
    (tmp_path / "memo.m4a").write_bytes(b"\0\0\0 ftypM4A " * 9)
    with pytest.raises(UsageError, match="is no WAV, FLAC, MP3 or Ogg Vorbis file"):
        sounds.read(tmp_path / "memo.m4a", 16_000, print)
    with pytest.raises(UsageError, match="holds no sound"):
        sounds.read(write(tmp_path / "silent.wav", seconds=0), 16_000, print)


@pytest.mark.frameworks
@pytest.mark.usefixtures("first_inputs_only")
def test_a_sound_goes_through_the_models_own_processor(hub_model, tmp_path):
    hub_model(WHISPER, "config.json", "model.safetensors")
    tone = write(tmp_path / "tone.wav")
    report = tensorparity.compare(WHISPER, audio=[tone], out=tmp_path / "run")
    assert tensorparity.exit_status(report) == 0
    inputs = np.load(tmp_path / "run" / "inputs.npz")
    assert (inputs["input_features"].shape, inputs["decoder_input_ids"].shape) == ((1, 80, 3000), (1, 7))
    assert inputs["input_features"][0, :, 50].argmax() == 11  # the band of 440 Hz
    with pytest.raises(UsageError, match="it has no processor of sound"):
        tensorparity.compare(MINILM, audio=[tone])


@pytest.mark.frameworks
@pytest.mark.usefixtures("first_inputs_only")
def test_a_sentences_embedding_is_checked_and_a_wrong_pooling_named(port, tmp_path, verdicts):
    targets = [f"{tmp_path / port(POOLED)}:{name}" for name in ("model", "padding", "first", "long")]
    report = tensorparity.compare(MINILM, *targets, text=["Hello there", "A longer text, so that the first is padded"])
    assert report.results[0].coverage.outputs == ["sentence_embedding"]
    assert list(verdicts(report).values()) == [
        set(),
        {("mask-ignored", "sentence_embedding.pooling")},
        {("cls-pooling", "sentence_embedding.pooling")},
        {("embedding-not-normalised", "sentence_embedding.normalize")},
    ]


@pytest.mark.frameworks
@pytest.mark.usefixtures("first_inputs_only")
def test_an_embedding_that_the_source_cannot_give_is_a_hole(hub_model, port, tmp_path):
    folder = shutil.copytree(hub_model(MINILM, "config.json", "model.safetensors", "modules.json"), tmp_path / "own")
    (folder / "modules.json").write_text((folder / "modules.json").read_text().replace("models.Pooling", "Acme"))
    target = port(POOLED)
    (result,) = tensorparity.compare(folder, f"{tmp_path / target}:both").results
    assert (result.status, "sentence_transformers.Acme is not known" in result.message) == ("inconclusive", True)


@pytest.mark.frameworks
def test_a_grey_picture_of_16_bits_keeps_its_shades(script, zoo):
    code = f"""
        import sys; sys.path.append({str(zoo.FOLDER.parents[2] / "plugins")!r})
        import numpy as np
        from PIL import Image
        from tensorparity_torch.models import pictures

        Image.fromarray(np.array([[0, 0x4040, 0xFFFF]], np.uint16)).save("grey.png")
        print(np.asarray(pictures.read("grey.png"))[0, :, 0].tolist())
    """
    assert script("torch", code) == "[0, 64, 255]\n"
