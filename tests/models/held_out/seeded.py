"""Seeded weights that leave no scale at one and no offset at zero."""

import torch


def seeded(module, seed):
    generator = torch.Generator().manual_seed(seed)
    for name, tensor in module.state_dict().items():
        if not tensor.is_floating_point():
            continue
        noise = torch.randn(tensor.shape, generator=generator)
        if name.endswith("running_var"):
            tensor.copy_((0.3 * noise).exp())
        elif tensor.ndim > 1:
            tensor.copy_(noise / tensor[0].numel() ** 0.5)
        else:
            tensor.copy_(0.2 * noise + name.endswith("weight"))
    return module.eval()


def arrays(module):
    return {name: tensor.numpy().copy() for name, tensor in module.state_dict().items()}
