"""tensorparity compare"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from tensorparity._cli import options
from tensorparity_core.errors import UsageError


def compare(
    context: typer.Context,
    source: Annotated[str, Argument(metavar="SOURCE", help="The model that you trust.")],
    targets: Annotated[
        list[str] | None, Argument(metavar="[TARGET]...", help="Its ports or exports. Default: the source itself.")
    ] = None,
    inputs: Annotated[Path | None, Option(metavar="FILE", help="The inputs by name, as .npz or safetensors.")] = None,
    text: Annotated[list[str] | None, Option(metavar="T", help="A text, for a Hugging Face model; repeatable.")] = None,
    texts: Annotated[Path | None, Option(metavar="FILE", help="One text a line, CSV, TSV or JSON Lines.")] = None,
    text_column: Annotated[str | None, Option(metavar="NAME", help="In --texts. Default: text_a or text.")] = None,
    pair_column: Annotated[str | None, Option(metavar="NAME", help="In --texts. Default: text_b, if there.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of --texts. Default: UTF-8, -16 or -32.")] = None,
    image: Annotated[
        list[Path] | None, Option(metavar="FILE", help="A picture, for a Hugging Face or timm model; repeatable.")
    ] = None,
    audio: Annotated[
        list[Path] | None,
        Option(metavar="FILE", help="WAV, FLAC, MP3 or Vorbis, for a Hugging Face model; repeatable."),
    ] = None,
    shape: Annotated[
        list[str] | None, Option(metavar="NAME=DIMS", help="The shape of a drawn input, as x=1,3,224,224; repeatable.")
    ] = None,
    dtypes: Annotated[
        list[str] | None, Option("--dtype", metavar="DTYPE", help="For the targets; repeatable. Default: their own.")
    ] = None,
    device: options.Device = None,
    modes: Annotated[
        list[str] | None, Option("--mode", metavar="eager|compile", help="For the targets; repeatable. Default: eager.")
    ] = None,
    precision: options.Precision = None,
    pythons: Annotated[
        list[str] | None,
        Option("--python", metavar="[NAME=]PATH", help="The interpreter for one model, or for all; repeatable."),
    ] = None,
    ssh: Annotated[
        list[str] | None,
        Option(
            metavar="[NAME=]HOST", help="Run one target, or all, there. It may be a configured backend; repeatable."
        ),
    ] = None,
    min_snr: Annotated[
        float | None, Option(metavar="DB", help="Pass a quantised target that has this much signal to error.")
    ] = None,
    gradients: Annotated[bool, Option("--gradients", help="Also check the gradients of inputs and weights.")] = False,
    trace: Annotated[bool, Option("--trace", help="Report every layer's error, also of a target that passes.")] = False,
    seed: options.Seed = None,
    strict: options.Strict = None,
    resume: Annotated[bool, Option("--resume", help="Repeat the run in --out, with the options that it had.")] = False,
    jobs: Annotated[int | None, Option("--jobs", "-j", metavar="N", min=1, help="Models to load at once.")] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="The limit for one call. Default: 600.")] = None,
    compile_timeout: options.CompileTimeout = None,
    search_time: options.SearchTime = None,
    no_install: options.NoInstall = False,
    findings: options.Findings = None,
    config: options.ConfigFile = None,
    out: options.RunFolder = None,
) -> None:
    """Check any model against its port, and find the first wrong op. Exit status as for run.

    A model is FILE.py or FILE.py:NAME, whose model() or NAME() returns it; a Hugging Face, timm or mlx-lm name or
    folder; an .onnx, .gguf, .xml or .tflite file, here or as OWNER/NAME/PATH on the Hub; a .keras or .pt2 file; a
    SavedModel folder; or tensors that another program dumped, as .npz, .safetensors or a folder of .npy files.
    """
    from tensorparity._cli.running import conclude
    from tensorparity._workloads.models.inputs import InputFlags
    from tensorparity._workloads.models.request import ModelRequest
    from tensorparity._workloads.readers.columns import Columns

    if not texts and (text_column or pair_column or encoding):
        raise UsageError("--text-column, --pair-column and --encoding describe a file. Add --texts FILE.")
    given = InputFlags(
        file=inputs,
        typed=text or [],
        texts=texts,
        columns=Columns(text_column, pair_column),
        encoding=encoding,
        images=image or [],
        sounds=audio or [],
        shapes=shape or [],
    )
    request = ModelRequest(
        source=source,
        others=targets or [],
        hosts=ssh or [],
        given=given,
        min_snr=min_snr,
        trace=trace,
        gradients=[] if gradients else None,
    )
    conclude(request, context.params)
