"""The model loader for Hugging Face models. It reads safetensors only, and never runs code from the Hub."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Callable

import jinja2
import numpy as np
import transformers

from . import deferring, pictures, sentences, settings
from .modules import Module

_BATCH, _LENGTH, _DECODER_LENGTH = 2, 16, 7
_CACHES = ("past_key_values", "cache")  # its name depends on the version of transformers
_WINDOWS = ("sliding_window", "window_size", "attention_chunk_size")
_OWN_FILE = "Load it in a file of your own, whose model() returns it."


def versions() -> dict[str, str]:
    return {"transformers": transformers.__version__}


def wrap(value: Any, device: str | None) -> Pretrained | None:
    base = getattr(sys.modules.get("transformers.modeling_utils"), "PreTrainedModel", ())  # importing it takes seconds
    return Pretrained(value, device) if isinstance(value, base) else None


def load(path: str, device: str) -> Pretrained:
    try:
        return _load(path, device)
    except ImportError as error:
        lacking = " ".join(str(error).split()).partition(". ")[0]
        step = "Install that in an environment with transformers, and name it with --python."
        raise NotImplementedError(f"{path} needs another package: {lacking}. {step}") from error


def _load(path: str, device: str) -> Pretrained:
    transformers.utils.logging.disable_progress_bar()
    try:
        config = transformers.AutoConfig.from_pretrained(path, trust_remote_code=False)
    except ValueError as error:
        raise NotImplementedError(
            f"transformers {transformers.__version__} does not know the model in {path}, and code from the Hub is "
            f"never run. {_OWN_FILE} ({str(error).partition('.')[0]})"
        ) from error
    named = next(iter(config.architectures or ()), None)
    kind = getattr(transformers, named, None) if named else transformers.AutoModel
    if kind is None:
        raise NotImplementedError(
            f"transformers {transformers.__version__} has no {named}, which the config of {path} names, so its head "
            f"would go unchecked. {_OWN_FILE}"
        )
    stored = deferring.stored_dtype(Path(path)) if device == "cpu" else None
    module, loading = kind.from_pretrained(
        path, use_safetensors=True, trust_remote_code=False, output_loading_info=True, torch_dtype=stored or "float32"
    )
    if stored:  # the tables that it computes for itself must not have been rounded either
        module = settings.built(module, settings.in_float32(module.config), deferring.widened(module))
    unused = sorted(loading["unexpected_keys"])
    if unused and not named:
        raise NotImplementedError(
            f"The config of {path} names no class, and {type(module).__name__} would leave the saved {_some(unused)} "
            'unchecked. Name the class under "architectures" in config.json, or load the model in a file of your own.'
        )
    remarks, withheld = [], {}
    if missing := sorted(loading["missing_keys"]):
        remarks.append(f"has no saved values for {_some(missing)}, so transformers drew them at random.")
    if unused:
        remarks.append(
            f"is a {type(module).__name__}, as its config says, which does not use the saved {_some(unused)}."
        )
    if Path(path, "modules.json").exists():
        try:
            if module.base_model is not module and not type(module).__name__.endswith("EncoderModel"):
                raise NotImplementedError(f"its config names the head {type(module).__name__}")
            sentences.attach(module, Path(path))
        except (NotImplementedError, FileNotFoundError) as error:
            withheld[sentences.OUTPUT] = str(error)
    return Pretrained(module, device, remarks, withheld)


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if names[4:] else "")


def _has_vocabulary(tokenizer: Any) -> bool:
    """Without its files, transformers builds a tokenizer from its class's few default tokens."""
    if not tokenizer.vocab_files_names:  # it reads bytes or characters
        return True
    try:
        defaults = type(tokenizer)().get_vocab()
    except Exception:  # the class cannot be built without files
        defaults = {}
    return bool(set(tokenizer.get_vocab()).difference(defaults, tokenizer.get_added_vocab()))


class Pretrained(Module):
    takes_others = False  # it would swallow a misspelt name
    choices = sentences.CHOICES

    def __init__(self, module: Any, device: str | None, remarks: Sequence[str] = (), withheld: Any = None) -> None:
        super().__init__(module, device)
        self._config = module.config
        self._remarks = remarks
        self.withheld = withheld or {}
        self._parameters = inspect.signature(self.function).parameters
        self._options: dict[str, Any] = {"use_cache": False} if "use_cache" in self._parameters else {}
        self._kept: dict[str, Any] = {}
        decodes = getattr(self._config, "is_decoder", True) or self._config.is_encoder_decoder or module.can_generate()
        caches = [name for name in _CACHES if name in self._parameters]
        if decodes and caches and self._options and self._config.return_dict:
            self.start_sequence = partial(self._start_sequence, caches[0])

    @property
    def limits(self) -> list[int]:
        text = self._config.get_text_config()
        scaling = getattr(text, "rope_parameters", None) or getattr(text, "rope_scaling", None) or {}
        found = [getattr(text, name, None) for name in _WINDOWS]
        if scaling.get("rope_type") not in ("dynamic", "longrope"):  # past it, these leave stale keys in any cache
            found.append(scaling.get("original_max_position_embeddings"))
        return [limit for limit in found if isinstance(limit, int)]

    @property
    def settings(self) -> dict[str, tuple[str, Any]]:
        return settings.of(self._config)

    @property
    def inputs(self) -> list[dict[str, Any]]:
        text = self._config.get_text_config()
        vision = getattr(self._config, "vision_config", None) or self._config
        main = self.module.main_input_name
        shapes: dict[str, Any] = {}
        if "input_ids" in self._parameters and main in ("input_ids", "pixel_values"):
            shapes = dict.fromkeys(["input_ids", "attention_mask"], (_BATCH, _LENGTH))
        if "pixel_values" in self._parameters and (main == "pixel_values" or hasattr(vision, "image_size")):
            side = getattr(vision, "image_size", None) or 224
            shapes["pixel_values"] = 1, getattr(vision, "num_channels", 3), *np.broadcast_to(side, 2).tolist()
        if main == "input_features" and hasattr(self._config, "max_source_positions"):
            shapes[main] = 1, self._config.num_mel_bins, 2 * self._config.max_source_positions
        if main == "input_values":
            shapes[main] = 1, 16_000
        if self._config.is_encoder_decoder and shapes:
            shapes["decoder_input_ids"] = next(iter(shapes.values()))[0], _DECODER_LENGTH
        entries = [
            {
                "name": name,
                "required": name in (main, "decoder_input_ids"),
                "example": {"dtype": "int64" if name.endswith(("ids", "mask")) else "float32", "shape": list(shape)},
                "high": getattr(text, "vocab_size", None),
                "longest": getattr(text, "max_position_embeddings", None) if name.endswith("ids") else None,
            }
            for name, shape in shapes.items()
            if name in self._parameters
        ]
        return entries or [{"name": main, "required": True}]

    @property
    def notes(self) -> list[str]:
        return [*super().notes, *self._remarks]

    @property
    def labels(self) -> list[str]:
        named = getattr(self._config, "id2label", None) or {}
        return [named[number] for number in sorted(named)] if "Classification" in type(self.module).__name__ else []

    def parts(self) -> list[tuple[str, Any]]:
        head = getattr(self.module, sentences.OUTPUT, {})
        return [(f"{sentences.OUTPUT}.{name}", step) for name, step in head.items()]

    @contextlib.contextmanager
    def only_at(self, positions: Sequence[int]) -> Iterator[None]:
        if "logits_to_keep" in self._parameters:
            self._kept = {"logits_to_keep": self._tensor(np.array(positions, np.int64))}
        try:
            yield
        finally:
            self._kept = {}

    @contextlib.contextmanager
    def configured(self, changes: Mapping[str, Any]) -> Iterator[None]:
        usual = self.module, self._given, self._running
        self.module = self._given = self._running = settings.rebuilt(self.module, changes)
        try:
            yield
        finally:
            self.module, self._given, self._running = usual

    def encode(self, texts: list[list[str]], images: list[str]) -> dict[str, Any]:
        """Each text is a list of one or two strings."""
        inputs: dict[str, Any] = {}
        if texts:
            tokenizer = self._tokenizer
            if tokenizer.pad_token is None:
                tokenizer.pad_token = tokenizer.eos_token or tokenizer.unk_token
            most = getattr(self._config.get_text_config(), "max_position_embeddings", None) or 10**6
            rows = [tuple(text) if len(text) > 1 else text[0] for text in texts]
            limit = min(sentences.longest(Path(self._source)) or tokenizer.model_max_length, most)
            inputs.update(tokenizer(rows, padding=True, truncation=True, max_length=limit, return_tensors="np"))
        if images:
            processor = transformers.AutoImageProcessor.from_pretrained(self._source, trust_remote_code=False)
            encoded = processor(list(map(pictures.read, images)), return_tensors="pt")
            inputs.update({name: tensor.numpy() for name, tensor in encoded.items()})
        if self._config.is_encoder_decoder:
            first = next(iter(inputs.values()))
            start = np.full((len(first), 1), getattr(self._config, "decoder_start_token_id", None) or 0)
            inputs["decoder_input_ids"] = np.hstack([start, first[:, : _DECODER_LENGTH - 1]]) if texts else start
        return {name: array for name, array in inputs.items() if name in self._parameters}

    def sampling_rate(self) -> int:
        return int(self._extractor.sampling_rate)

    def encode_sounds(self, sounds: list[Any], texts: list[list[str]]) -> dict[str, Any]:
        """A decoder gets the texts, or else the start of what it would write."""
        heard = self._extractor(sounds, sampling_rate=self.sampling_rate(), return_tensors="np")
        inputs = {name: array for name, array in heard.items() if name in self._parameters}
        if texts and not (self._config.is_encoder_decoder or "input_ids" in self._parameters):
            raise NotImplementedError("it takes no text beside them")
        if not self._config.is_encoder_decoder:
            return {**self.encode(texts, []), **inputs} if texts else inputs
        if texts:
            return {**inputs, "decoder_input_ids": self.encode(texts, [])["decoder_input_ids"]}
        ids = np.full((len(sounds), 1), self._config.decoder_start_token_id or 0)
        while ids.shape[1] < _DECODER_LENGTH and "logits" in (result := self({**inputs, "decoder_input_ids": ids})):
            ids = np.hstack([ids, result["logits"][:, -1:].argmax(dim=-1).cpu().numpy()])
        return {**inputs, "decoder_input_ids": ids}

    def tokens(self, ids: list[int]) -> list[str]:
        return [self._tokenizer.decode([number]) for number in ids]

    def token_ids(self, text: str) -> list[int]:
        return list(self._tokenizer_at_hand()(text)["input_ids"])

    def special_ids(self) -> dict[str, list[int]]:
        """Generation stops at the ids of its own settings."""
        tokenizer, generation = self._tokenizer_at_hand(), getattr(self.module, "generation_config", None)
        stops = np.ravel([getattr(generation, "eos_token_id", None)]).tolist()
        ends = {"bos": [tokenizer.bos_token_id], "eos": [tokenizer.eos_token_id, *stops]}
        added = tokenizer.added_tokens_decoder
        others = {"added": list(added), "hidden": [number for number, token in added.items() if token.special]}
        return {name: sorted(set(ids) - {None}) for name, ids in (ends | others).items()}

    def chat(self, messages: list[dict[str, str]], tools: Any) -> str | None:
        """transformers renders the template in Jinja's sandbox."""
        try:
            return str(self._tokenizer.apply_chat_template(messages, tools, tokenize=False, add_generation_prompt=True))
        except (ValueError, jinja2.TemplateError):
            return None

    def _tokenizer_at_hand(self) -> Any:
        """Nothing is downloaded just to compare it."""
        try:
            found = transformers.utils.cached_file(self._source, "tokenizer_config.json", local_files_only=True)
        except (OSError, ValueError):
            found = None
        if not found:
            raise NotImplementedError("it has no tokenizer")
        return self._tokenizer

    @property
    def _source(self) -> str:
        return str(self.module.name_or_path)

    @cached_property
    def _extractor(self) -> Any:
        with contextlib.suppress(OSError, ValueError):
            extractor = transformers.AutoFeatureExtractor.from_pretrained(self._source, trust_remote_code=False)
            if hasattr(extractor, "sampling_rate"):
                return extractor
        raise NotImplementedError("it has no processor of sound")

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = transformers.AutoTokenizer.from_pretrained(self._source, trust_remote_code=False)
        if not _has_vocabulary(tokenizer):
            files = ", ".join(sorted(set(tokenizer.vocab_files_names.values())))
            raise NotImplementedError(f"{self._source} has no vocabulary, which its tokenizer reads from {files}")
        return tokenizer

    def _run(self, given: dict[str, Any]) -> Any:
        return self._running(**given, **self._options, **self._kept)

    def _start_sequence(self, parameter: str) -> Callable[[dict[str, Any]], Any]:
        """The mask covers all of the pieces so far, unless the model has no attention and so never looks back."""
        name = "decoder_attention_mask" if self._config.is_encoder_decoder else "attention_mask"
        attends = hasattr(self._config, "num_attention_heads") or not hasattr(self._config, "state_size")
        masks, options = [], {"use_cache": True, parameter: None}

        def step(piece: dict[str, Any]) -> Any:
            if not self._config.is_encoder_decoder and "pixel_values" in piece:
                raise NotImplementedError("its pictures belong to only one piece")
            masks.extend([piece[name]] if name in piece and attends else [])
            usual, self._options = self._options, options
            try:
                result = self({**piece, name: np.concatenate(masks, axis=1)} if masks else piece)
            finally:
                self._options = usual
            if (cache := next((result[name] for name in _CACHES if name in result), None)) is None:
                raise NotImplementedError("it returns no cache")
            options[parameter] = cache
            return {name: value for name, value in result.items() if value is not cache}

        return step
