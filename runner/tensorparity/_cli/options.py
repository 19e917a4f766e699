"""The flags that several commands share. None means that the flag was not given, so a configured default holds."""

from pathlib import Path
from typing import Annotated

from typer import Option

Backends = Annotated[
    list[str] | None,
    Option(
        "--backend", "-b", metavar="BACKEND", help="A name, NAME==VERSION, a port's .py file, or 'all'; repeatable."
    ),
]
Specs = Annotated[
    list[str] | None,
    Option("--spec", "-s", metavar="SPEC", help="A spec's name or .py file; repeatable. Default: all."),
]
Families = Annotated[list[str] | None, Option("--family", metavar="FAMILY", help="Every spec of a family; repeatable.")]
Keyword = Annotated[
    str | None, Option("-k", metavar="EXPR", help="Cases whose id, kind or tags match: 'ragged and not gradient'.")
]
Dtypes = Annotated[list[str] | None, Option("--dtype", metavar="DTYPE", help="Only this dtype; repeatable.")]
Device = Annotated[
    str | None, Option(metavar="auto|cpu|cuda", help="Default: auto, the CPU and the GPU where there is one.")
]
Modes = Annotated[
    list[str] | None,
    Option("--mode", metavar="eager|compile", help="How backends run; repeatable. Default: each one's own."),
]
CompileTimeout = Annotated[
    float | None, Option(metavar="SECONDS", help="What a call gets on top where it may be compiling. Default: 600.")
]
Precision = Annotated[
    str | None, Option(metavar="full|framework-default", help="Whether frameworks may use TF32. Default: full, never.")
]
RunFolder = Annotated[Path | None, Option(metavar="DIR", help="The run folder. Default: tensorparity-report.")]
Seed = Annotated[int | None, Option(metavar="N", min=0, max=2**53, help="Redraws all random values. Default: 0.")]
Pythons = Annotated[
    list[str] | None, Option("--python", metavar="NAME=PATH", help="The interpreter for a backend; repeatable.")
]
Timeout = Annotated[
    float | None, Option(metavar="SECONDS", help="The limit for one call; start-up has a longer one. Default: 30.")
]
SearchTime = Annotated[
    float | None,
    Option(
        metavar="SECONDS",
        min=0,
        help="For the search for causes, on each backend. Default: 40, or more for a large model.",
    ),
]
NoInstall = Annotated[bool, Option("--no-install", help="Never build an environment or download anything.")]
Out = Annotated[Path, Option(metavar="DIR", help="The run folder.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", min=1, help="Workers. Default: by cores.")]
Resume = Annotated[bool, Option("--resume", help="Finish the run in --out, with the flags that it had.")]
Strict = Annotated[
    bool | None, Option("--strict", help="Fail where a case is left unjudged, or a finding accepts any wrong answer.")
]
Findings = Annotated[
    Path | None,
    Option(metavar="FILE", help="Your own known findings. Default: tensorparity-findings.toml in the working folder."),
]
ConfigFile = Annotated[
    Path | None, Option("--config", metavar="FILE", help="Default: the nearest tensorparity.toml or pyproject.toml.")
]
