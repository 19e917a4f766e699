"""Makes a module compute in float32, whatever its code casts to, and undoes torch's dynamic quantisation."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor, nn
from torch.ao.nn import quantized
from torch.overrides import TorchFunctionMode

HALVES = (torch.float16, torch.bfloat16)


class WithoutHalves(TorchFunctionMode):  # type: ignore[misc]
    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        function = Tensor.float if function in (Tensor.half, Tensor.bfloat16) else function
        with torch._C._DisableAutocast():
            return function(*map(_wider, args), **{name: _wider(value) for name, value in (kwargs or {}).items()})


def _wider(value: Any) -> Any:
    return torch.float32 if isinstance(value, torch.dtype) and value in HALVES else value


def dequantised(module: nn.Module, steps: dict[str, Any], path: str = "") -> nn.Module:
    """The module with plain layers in place of its quantised ones. Their weights' steps are put into `steps`."""
    if not type(module).__module__.startswith("torch.ao.nn.quantized"):
        for name, part in module.named_children():
            if (plain := dequantised(part, steps, f"{path}{name}.")) is not part:
                setattr(module, name, plain)
        return module
    plain, weights = _plain(module)
    for name, tensor in weights.items():
        setattr(plain, name, None if tensor is None else nn.Parameter(tensor.dequantize()))
        if tensor is not None and tensor.is_quantized:
            is_whole = tensor.qscheme() == torch.per_tensor_affine
            scale = torch.tensor(tensor.q_scale()) if is_whole else tensor.q_per_channel_scales()[:, None]
            steps[path + name] = scale.float().numpy()
    return plain.eval()


def _plain(module: Any) -> tuple[nn.Module, dict[str, Any]]:
    """A layer of the same kind, and the weights that it is to have."""
    if type(module) is quantized.dynamic.Linear:
        return nn.Linear(module.in_features, module.out_features), {"weight": module.weight(), "bias": module.bias()}
    if type(module) is quantized.Embedding:
        return nn.Embedding(module.num_embeddings, module.embedding_dim), {"weight": module.weight()}
    if type(module) in (quantized.dynamic.LSTM, quantized.dynamic.GRU):
        names = "input_size", "hidden_size", "num_layers", "bias", "batch_first", "bidirectional"
        plain = getattr(nn, module.mode)(**{name: getattr(module, name) for name in names})
        return plain, {**module.get_weight(), **(module.get_bias() if module.bias else {})}
    raise NotImplementedError(f"the format of its {module._get_name()} is not known")
