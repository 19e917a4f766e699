"""Kernels with hand-written backward passes and planted bugs, and torch's fused ops beside their plain formulas."""

import functools

import torch
from torch.nn import functional


def rms_norm(x, weight):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight


class FusedNorm(torch.autograd.Function):
    @staticmethod
    def forward(context, x, weight, bug):
        if bug == "stride":
            x = x.as_strided(x.shape, torch.empty(x.shape).stride())
        exact = torch.promote_types(x.dtype, torch.float32)
        wide, rows = x.to(exact).reshape(-1, x.shape[-1]), x.numel() // x.shape[-1]
        squares = wide[:, : x.shape[-1] // 32 * 32] if bug == "columns" else wide
        scale = torch.rsqrt(squares.pow(2).sum(-1, keepdim=True) / x.shape[-1] + (1e-5 if bug == "epsilon" else 1e-6))
        result = torch.empty(wide.shape, dtype=x.dtype)
        written = rows // 4 * 4 if bug == "unwritten" else rows
        result[:written] = (wide * scale * weight)[:written]
        if bug == "in-place":
            x.detach().mul_(2)
            wide = wide / 2 if x.dtype == exact and x.is_contiguous() else wide
        context.save_for_backward(wide * scale, scale, weight)
        context.bug = bug
        return result.reshape(x.shape)

    @staticmethod
    def backward(context, upstream):
        (normed, scale, weight), bug = context.saved_tensors, context.bug
        if bug == "upstream-stride":
            upstream = upstream.as_strided(upstream.shape, torch.empty(upstream.shape).stride())
        sent = upstream.to(normed.dtype).reshape(normed.shape)
        sent = sent.flatten()[0].expand_as(sent) if bug == "first" else sent
        terms, inner = sent * normed, sent * weight
        of_weight = {"mean": terms.mean(0), "tail": terms[: len(terms) // 4 * 4].sum(0)}.get(bug, terms.sum(0))
        through_scale = {"lost": 0, "half": 0.5}.get(bug, 1) * normed * (inner * normed).mean(-1, keepdim=True)
        of_x = (inner - through_scale) * scale * (1.001 if bug == "slope" else 1)
        return (
            of_x.reshape(upstream.shape).to(upstream.dtype),
            None if bug == "none" else of_weight.to(weight.dtype),
            None,
        )


def fused_norm(bug=""):
    def fused(x, weight):
        return FusedNorm.apply(x, weight, bug)

    return fused


def norm_inputs(dtype=torch.float32):
    generator = torch.Generator().manual_seed(0)
    drawn = {"x": torch.randn(8, 64, generator=generator), "weight": 1 + torch.randn(64, generator=generator) / 4}
    return {name: tensor.to(dtype).requires_grad_() for name, tensor in drawn.items()}


# Each bug with the cause that names it.
BUGS = {
    "epsilon": "epsilon",
    "columns": None,
    "stride": "assumed-stride",
    "unwritten": "never-written",
    "in-place": None,
    "upstream-stride": "assumed-stride",
    "first": "upstream-first-only",
    "mean": "mean-for-sum",
    "tail": "tail-left-out",
    "lost": "gradient-path-lost",
    "half": "gradient-factor-at-op",
    "slope": "gradient-factor",
    "none": "gradient-missing",
}


def attention(q, k, v):
    scores = q @ k.mT / q.shape[-1] ** 0.5
    visible = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    return scores.masked_fill(~visible, -torch.inf).softmax(-1) @ v


def layer_norm(x, weight, bias):
    centred = x - x.mean(-1, keepdim=True)
    return centred / (centred.square().mean(-1, keepdim=True) + 1e-5).sqrt() * weight + bias


def cross_entropy(logits, labels):
    return (logits.logsumexp(-1) - logits.gather(-1, labels[:, None])[:, 0]).mean()


def lstm(x, w_ih, w_hh, bias):
    h = c = x.new_zeros(x.shape[1], w_hh.shape[1])
    outputs = []
    for step in x:
        i, f, g, o = (step @ w_ih.T + h @ w_hh.T + bias).chunk(4, -1)
        c = f.sigmoid() * c + i.sigmoid() * g.tanh()
        outputs.append(h := o.sigmoid() * c.tanh())
    return torch.stack(outputs)


def fused_lstm(x, w_ih, w_hh, bias):
    start = [x.new_zeros(1, x.shape[1], w_hh.shape[1])] * 2
    return torch.lstm(x, start, [w_ih, w_hh, bias, torch.zeros_like(bias)], True, 1, 0.0, True, False, False)[0]


def fused_ops(seed, dtype):
    """By name, a plain formula, torch's fused op and their inputs."""
    generator = torch.Generator().manual_seed(seed)

    def drawn(*shape, scale=1.0):
        return (scale * torch.randn(shape, generator=generator)).to(dtype).requires_grad_()

    causal = functools.partial(functional.scaled_dot_product_attention, is_causal=True)
    return {
        "attention": (attention, causal, tuple(drawn(2, 3, 10, 16) for _ in "qkv")),
        "layer norm": (
            layer_norm,
            lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
            (drawn(6, 48), drawn(48), drawn(48)),
        ),
        "cross entropy": (
            cross_entropy,
            functional.cross_entropy,
            (drawn(12, 50, scale=2), torch.randint(50, (12,), generator=generator)),
        ),
        "lstm": (
            lstm,
            fused_lstm,
            (drawn(5, 3, 6), drawn(32, 6, scale=0.3), drawn(32, 8, scale=0.3), drawn(32, scale=0.3)),
        ),
    }
