"""The model loader for timm's models. It reads safetensors only."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch

from . import pictures
from .modules import Module


def versions() -> dict[str, str]:
    return {"timm": timm.__version__}


def wrap(value: Any, device: str | None) -> Timm | None:
    return Timm(value, device) if isinstance(value, torch.nn.Module) and hasattr(value, "pretrained_cfg") else None


def load(path: str, device: str) -> Module:
    config = json.loads(Path(path, "config.json").read_bytes())
    if "model_type" in config:  # transformers has a timm model inside it
        from . import pretrained

        return pretrained.load(path, device)
    if not timm.is_model(str(config["architecture"])):
        raise NotImplementedError(
            f"timm {timm.__version__} has no {config['architecture']}, which the config of {path} names. "
            "Name a newer timm with --python."
        )
    if not Path(path, "model.safetensors").exists():  # timm would turn to a pickle
        raise NotImplementedError(f"{path} has no model.safetensors. Save it with timm's save_for_hf.")
    return Timm(timm.create_model(f"local-dir:{path}", pretrained=True).eval(), device)


class Timm(Module):
    @property
    def inputs(self) -> list[dict[str, Any]]:
        """An export may have given its input any name."""
        example = {"dtype": "float32", "shape": [1, *self._preprocessing["input_size"]]}
        return [{"name": self._required()[0], "required": True, "example": example, "loose": True}]

    @property
    def labels(self) -> list[str]:
        """Its config leaves out those of ImageNet."""
        named = self.module.pretrained_cfg.get("label_names")
        if named is None and (subset := timm.data.infer_imagenet_subset(self.module)):
            known = timm.data.ImageNetInfo(subset)
            named = [known.index_to_description(label).partition(",")[0] for label in range(known.num_classes())]
        return list(named.values() if isinstance(named, dict) else named or ())

    def encode(self, texts: list[list[str]], images: list[str]) -> dict[str, Any]:
        if texts:
            raise NotImplementedError("it takes only pictures")
        transform = timm.data.create_transform(**self._preprocessing)
        mode = "L" if self._preprocessing["input_size"][0] == 1 else "RGB"
        return {
            self._required()[0]: np.stack([transform(pictures.read(path).convert(mode)).numpy() for path in images])
        }

    @property
    def _preprocessing(self) -> dict[str, Any]:
        return dict(timm.data.resolve_model_data_config(self.module))
