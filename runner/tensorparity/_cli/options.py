"""The flags that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Option

Specs = Annotated[list[str] | None, Option("--spec", "-s", metavar="SPEC", help="A spec; repeatable. Default: all.")]
Families = Annotated[list[str] | None, Option("--family", metavar="FAMILY", help="Every spec of a family; repeatable.")]
Keyword = Annotated[
    str, Option("-k", metavar="EXPR", help="Cases whose id, kind or tags match, as in 'ragged and not gradient'.")
]
Dtypes = Annotated[list[str] | None, Option("--dtype", metavar="DTYPE", help="Only this dtype; repeatable.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**53, help="Redraws all random values; case ids stay.")]
Examples = Annotated[int, Option(metavar="N", min=0, help="Add N generated cases to each spec.")]
Pythons = Annotated[
    list[str] | None, Option("--python", metavar="NAME=PATH", help="The interpreter for a backend; repeatable.")
]
Timeout = Annotated[float, Option(metavar="SECONDS", help="The limit for one call. Start-up has a longer one.")]
NoInstall = Annotated[bool, Option("--no-install", help="Never build an environment or download anything.")]
Out = Annotated[Path, Option(metavar="DIR", help="The run folder.")]
Jobs = Annotated[int | None, Option("--jobs", "-j", metavar="N", min=1, help="Workers. Default: by cores.")]
