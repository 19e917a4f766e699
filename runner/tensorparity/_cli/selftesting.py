"""tensorparity selftest"""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from tensorparity._cli import options
from tensorparity._cli.tables import print_table, print_warnings

if TYPE_CHECKING:
    from tensorparity._authoring.selftest import Catches, Score


def selftest(
    specs: options.Specs = None,
    families: options.Families = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    verbose: Annotated[bool, typer.Option("--verbose", "-v", help="List every case that catches a mistake.")] = False,
) -> None:
    """Run every known mistake as a backend, and show which cases catch it.

    Exit status 1 when a mistake is wrongly named, or is missed in a dtype in which it could show.
    """
    from rich.console import Console
    from rich.progress import track

    from tensorparity._authoring import selftest
    from tensorparity._execution.planning.options import Selection
    from tensorparity._execution.planning.selection import select
    from tensorparity._subjects.plugins import registry
    from tensorparity_core.expected import THRESHOLD

    found = registry.load()
    print_warnings(found.problems)
    cases = select(Selection(specs=found.spec_names(specs or []), families=families or []), found.specs)
    console = Console(stderr=True)
    running = selftest.selftest(cases, seed or 0, jobs)
    scores = list(
        track(
            running,
            "Trying mistakes",
            console=console,
            transient=True,
            auto_refresh=False,
            disable=not console.is_interactive,
        )
    )

    print_table(
        [("SPEC", "MISTAKE", "FLOAT32", "FLOAT16", "BFLOAT16", "NAMED", "RATIO", "BEST CASE"), *map(_row, scores)]
    )
    for score in scores if verbose else ():
        print(f"\n{score.spec}: {score.mistake}")
        groups = (score.single, *score.half.values())
        print_table(("", case, _ratio(ratio)) for group in groups for case, ratio in group.caught.items())

    gaps = [(s.spec, s.mistake, dtype, case) for s in scores for dtype, case in s.missed.items()]
    if gaps:
        print("\nA port with one dtype and no gradients would get away with these. Add the dtype to the case.")
        print_table([("SPEC", "MISTAKE", "MISSED IN", "CASE THAT WOULD CATCH IT"), *gaps])

    print(f"\nn/m: caught by n of m cases. FLOAT32 includes the integer cases. A ratio above {THRESHOLD:g} is a catch.")
    print("FLOAT16 and BFLOAT16 count value cases only. A mistake drowns where no case's ratio tells it from rounding.")
    print("A run then still seeks it below the noise, which is not tried here.")
    best = [(max(s.single.caught.values()), s.spec, s.mistake) for s in scores if s.single.caught]
    if best:
        ratio, spec, mistake = min(best)
        if math.isfinite(ratio):
            print(f"The hardest to catch is {mistake} in {spec}, with a ratio of {_ratio(ratio)} in its best case.")
    sound = sum(score.sound for score in scores)
    print(f"{sound} of {len(scores)} mistakes are caught and named.")
    raise typer.Exit(int(sound < len(scores)))


def _row(score: "Score") -> tuple[str, ...]:
    case, ratio = next(iter(score.single.caught.items()), ("", None))
    named = "yes" if score.named_rightly else "NO"
    if score.named and not score.named_rightly:
        named = f"WRONG: {', '.join(sorted(score.named))}"
    half = ["MISSED" if dtype in score.missed else _share(trials, "drowns") for dtype, trials in score.half.items()]
    single = "MISSED" if "float32" in score.missed else _share(score.single, "MISSED")
    return score.spec, score.mistake, single, *half, named, _ratio(ratio) if ratio else "", case


def _share(trials: "Catches", otherwise: str) -> str:
    if not trials.cases:
        return "-"
    return f"{len(trials.caught)}/{trials.cases}" if trials.caught else otherwise


def _ratio(ratio: float) -> str:
    return f"{ratio:,.0f}" if ratio < 1e6 else f"{ratio:.1e}"
