"""tensorparity bert and tensorparity check"""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option
from typer.core import TyperCommand

from tensorparity._cli import options
from tensorparity_core.errors import UsageError


class Ordered(TyperCommand):
    """Remembers the order of the flags, which says what text a --pair belongs to."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["order"] = [parameter.name for parameter in self.make_parser(ctx).parse_args(list(args))[2]]
        return super().parse_args(ctx, args)


def bert(
    context: typer.Context,
    model: Annotated[
        str, Argument(metavar="MODEL", help="A Hugging Face name, a folder with safetensors, or a frozen graph.")
    ],
    text: Annotated[list[str] | None, Option(metavar="A", help="A text; repeatable.")] = None,
    pair: Annotated[list[str] | None, Option(metavar="B", help="The second text of the --text before it.")] = None,
    texts: Annotated[Path | None, Option(metavar="FILE", help="One text a line, CSV, TSV or JSON Lines.")] = None,
    text_column: Annotated[str | None, Option(metavar="NAME", help="In --texts. Default: text_a or text.")] = None,
    pair_column: Annotated[str | None, Option(metavar="NAME", help="In --texts. Default: text_b, if there.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of --texts. Default: UTF-8, -16 or -32.")] = None,
    inputs: Annotated[
        Path | None, Option(metavar="FILE", help="input_ids, input_mask and segment_ids, as .npz or safetensors.")
    ] = None,
    max_length: Annotated[
        int | None, Option(metavar="N", min=1, help="Cut and pad texts to N tokens. Default: cut at the model's limit.")
    ] = None,
    vocab: Annotated[Path | None, Option(metavar="FILE", help="A vocab.txt. Default: the model's.")] = None,
    lower_case: Annotated[bool | None, Option("--lower-case/--cased", help="Default: as the model says.")] = None,
    heads: Annotated[int | None, Option(metavar="N", min=1, help="Attention heads, for a frozen graph.")] = None,
    backends: options.Backends = None,
    pythons: options.Pythons = None,
    dtypes: Annotated[
        list[str] | None, Option("--dtype", metavar="DTYPE", help="Repeatable. Default: float32.")
    ] = None,
    device: options.Device = None,
    modes: options.Modes = None,
    precision: options.Precision = None,
    memory: Annotated[
        float | None,
        Option(
            metavar="GB", min=0.001, max=1e6, help="Run only as many backends at once as fit. Default: what is free."
        ),
    ] = None,
    strict: options.Strict = None,
    resume: options.Resume = False,
    jobs: options.Jobs = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="The limit for one batch. Default: 600.")] = None,
    compile_timeout: options.CompileTimeout = None,
    search_time: options.SearchTime = None,
    no_install: options.NoInstall = False,
    findings: options.Findings = None,
    config: options.ConfigFile = None,
    out: options.RunFolder = None,
) -> None:
    """Run your own BERT checkpoint on backends, and compare logits, layers and labels. Exit status as for run."""
    from tensorparity._cli.running import conclude
    from tensorparity._workloads.checkpoint.request import CheckpointRequest
    from tensorparity._workloads.readers.columns import Columns, Text

    if not texts and (text_column or pair_column or encoding):
        raise UsageError("--text-column, --pair-column and --encoding describe a file. Add --texts FILE.")
    request = CheckpointRequest(
        model=model,
        heads=heads,
        typed=[Text(*both) for both in _paired(text or [], pair or [], context.meta["order"])],
        texts=texts,
        columns=Columns(text_column, pair_column),
        encoding=encoding,
        inputs=inputs,
        max_length=max_length,
        vocab=vocab,
        lower_case=lower_case,
        memory_gb=memory,
    )
    conclude(request, context.params)


def _paired(firsts: list[str], seconds: list[str], order: list[str]) -> list[tuple[str, str]]:
    if len(firsts) == len(seconds):
        return list(zip(firsts, seconds, strict=True))
    flags = "".join(name[0] for name in order if name in ("text", "pair"))
    if flags.startswith("p") or "pp" in flags:
        raise UsageError("A --pair has no --text of its own. Write each as: --text A --pair B")
    remaining = iter(seconds)
    return [
        (first, next(remaining) if after else "") for first, after in zip(firsts, flags.split("t")[1:], strict=True)
    ]


def check(
    context: typer.Context,
    spec: Annotated[str, Argument(metavar="SPEC", help="A name from `tensorparity list specs`, or a .py file.")],
    inputs: Annotated[
        Path | None, Option(metavar="FILE", help="Arrays named after the spec's arguments, as .npz or safetensors.")
    ] = None,
    assignments: Annotated[
        list[str] | None, Option("--set", metavar="NAME=VALUE", help="An argument, such as eps=1e-5; repeatable.")
    ] = None,
    gradients: Annotated[bool, Option("--gradients", help="Check the gradients too.")] = False,
    backends: options.Backends = None,
    pythons: options.Pythons = None,
    dtypes: Annotated[
        list[str] | None, Option("--dtype", metavar="DTYPE", help="Convert to this; repeatable. Default: the file's.")
    ] = None,
    device: options.Device = None,
    modes: options.Modes = None,
    precision: options.Precision = None,
    strict: options.Strict = None,
    resume: options.Resume = False,
    jobs: options.Jobs = None,
    timeout: options.Timeout = None,
    compile_timeout: options.CompileTimeout = None,
    search_time: options.SearchTime = None,
    no_install: options.NoInstall = False,
    findings: options.Findings = None,
    config: options.ConfigFile = None,
    out: options.RunFolder = None,
) -> None:
    """Run one spec on your own arrays, with the same judging, causes and reports. Exit status as for run."""
    from tensorparity._cli.running import conclude
    from tensorparity._workloads.own_arrays import OwnArraysRequest

    conclude(OwnArraysRequest(inputs, assignments or [], gradients), {**context.params, "specs": [spec]})
