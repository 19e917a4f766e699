"""tensorparity explain"""

import shlex
import shutil
import textwrap
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tensorparity._cli import options
from tensorparity_core.text import printable

if TYPE_CHECKING:
    from tensorparity._explaining.replay import Failure
    from tensorparity._explaining.script_folder import Destination
    from tensorparity_reports.results.model import Report, Result


def explain(
    folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")],
    case: Annotated[str, Argument(metavar="CASE", help="A case id, such as gru/bidirectional-ragged/float32.")],
    backend: Annotated[
        str | None,
        Option("--backend", "-b", metavar="BACKEND", help="Its name, or a port's file. Default: the one that failed."),
    ] = None,
    device: Annotated[str | None, Option(metavar="cpu|cuda", help="Default: the one that failed.")] = None,
    mode: Annotated[str | None, Option(metavar="eager|compile", help="Default: the one that failed.")] = None,
    specs: Annotated[
        list[str] | None, Option("--spec", "-s", metavar="FILE", help="The spec's .py file. Default: your run's.")
    ] = None,
    checkpoint: Annotated[
        str | None, Option(metavar="MODEL", help="The model of a run of `bert`. Default: your run's.")
    ] = None,
    pythons: options.Pythons = None,
    timeout: options.Timeout = None,
    config: options.ConfigFile = None,
    no_install: options.NoInstall = False,
    out: Annotated[
        Path | None, Option(metavar="DIR", help="For the script. Default: explain/ in the run folder.")
    ] = None,
) -> None:
    """Say where and why a case failed, shrink its input, and write a script that shows the failure by itself.

    This runs the backend again. If the run folder came from elsewhere, it runs only installed backends and the files
    that you name. For a run of `compare`, it runs nothing, and the script holds the first wrong op.
    """
    from tensorparity._explaining import named_code, replay, script
    from tensorparity._explaining.script_folder import Destination
    from tensorparity._subjects.environments import interpreters
    from tensorparity._subjects.plugins import registry
    from tensorparity._subjects.process.backend import check_timeout
    from tensorparity._subjects.variant import Variant
    from tensorparity_reports.results import run_folder
    from tensorparity_reports.results.compared import MODEL
    from tensorparity_reports.results.model import FAILURES

    if timeout is not None:
        check_timeout(timeout)
    report, own = run_folder.load(folder), run_folder.is_own(folder)
    result, info = replay.find(report, case, backend, device, mode)
    print(printable(f"{result.case} on {info.label}: {result.status}{' (known)' if result.known else ''}\n"))
    _describe(result, report)
    if result.status == "not_run":
        _field("Why", info.message)
    if not result.failed or result.status == "not_run":
        return
    destination = Destination(folder, result, out)
    if report.model and result.spec == MODEL:
        _write_culprit(destination, report, own)
        return

    named = named_code.Named(backend or "", specs or [], pythons or [], config, checkpoint)
    plugins, configured = registry.load(), named_code.configuration(info, named, own)
    settings = configured.options({"timeout": timeout or info.timeout, "install": False if no_install else None})
    check_timeout(timeout := settings.timeout)
    named_code.load_specs(result, report, named, own, plugins)
    if not own:
        named_code.require_names(result, info, report, named, plugins, configured)
    instance, oracle = replay.revisit(result, report, folder, plugins, checkpoint, settings.install)
    target = named_code.locate(info, named, own, plugins, configured)
    launch = interpreters.prepare(target, plugins.specs, settings.install, print)
    variant = Variant.of(info, settings.compile_timeout)
    with closing(replay.Replay(instance, oracle, result, launch, variant, plugins.specs, timeout)) as replayer:
        failure = replayer.again(folder)
        if failure.outcome.status not in FAILURES:
            _field("Now", f"{failure.outcome.status}, in a fresh process. It is fixed, or depends on an earlier call.")
            return
        if report.checkpoint and result.location:
            _field("Now", f"{failure.outcome.status}, with row {result.location.index['row']} alone as batch 0")
        elif (now := failure.outcome.verdict.message) != result.message:
            _field("Now", f"{failure.outcome.status}: {now}")
        if failure.outcome.is_below_the_noise:
            print("\nThere is no script, because no single call shows a mistake that is below the noise.")
            return
        smallest = replayer.smallest(failure)
    print()
    _describe_smallest(smallest)
    path = script.write(destination, smallest, launch, variant, timeout)
    if not launch.ssh and (missing := script.lacks(path, launch, timeout)):
        _field("Warning", f"the script stops at {missing}. Copy what is missing into its backend/ folder.")
    print("\nThis shows it on a copy of the backend's code, with only the framework and NumPy.")
    own_file = launch.port or launch.implementations.get(result.spec, "")
    if own_file.endswith(".py"):
        print(printable(f"To try your own file as you edit it, add its path: {shlex.quote(own_file)}"))
    if launch.ssh:
        print(printable(f"Copy the script's folder to the same path on {launch.ssh[-1]}, and run it there."))
    print(printable(f"  {shlex.join([launch.python, str(path)])}"))


def _write_culprit(destination: "Destination", report: "Report", own: bool) -> None:
    from tensorparity._explaining import culprit
    from tensorparity_reports.renderings.model_facts import searched

    outcome = searched(destination.result, report)
    if not (report.model and outcome and outcome.arrays):
        print("\nThere is no script, because no op's tensors were recorded for this case.")
        return
    path = culprit.write(destination, outcome, report, own)
    if outcome.code and not own:
        _field("Left out", f"the source's call, as this report is not of your own run here: {outcome.code}")
    print("\nThis shows the first wrong op by itself, on the inputs that it had:")
    print(printable(f"  {shlex.join([(own and report.model.python) or 'python', str(path)])}"))


def _describe(result: "Result", report: "Report") -> None:
    from msgspec import UNSET

    from tensorparity_reports.renderings.model_facts import facts

    _field("What", result.message.partition("\n")[0])
    _field("Behaviour", result.convention or "")
    if result.status == "pass" and result.error_ratio is not None:
        _field("Error", f"{result.error_ratio:.2g} times the noise, where {report.threshold:g} is the limit")
    if result.route:
        _field("Kernels", f"{result.route} path: {', '.join(report.kernels.get(result.kernels or '', ['not traced']))}")
    if (place := result.location) and result.snr_db is not UNSET:
        index = list(place.index.values())
        _field("Worst", f"{place.output}{index or ''} is {place.actual}, and the source's is {place.expected}")
    elif place:
        position = "".join(f", {axis} {index}" for axis, index in place.index.items())
        later = ", ".join(name for name in result.failed_outputs if name != place.output)
        padding = "padding" if place.padding else "not padding"
        _field("Where", f"first in {place.output}{position} ({padding}){f'; also in {later}' if later else ''}")
    for fact in facts(result, report):
        _field(fact.label, fact.text)
    causes = {cause.name: cause for cause in report.causes if cause.spec == result.spec}
    if cause := result.explanation or causes.get(result.cause or ""):
        _field("Cause", f"{result.cause}: {cause.summary}")
        _field("Fix", cause.fix)
    elif result.suspects:
        _field("Cause", "undecided: each of these mistakes fits every answer that the backend gave")
        for name in result.suspects:
            _field("", f"{name}: {causes[name].summary}" if name in causes else name)
    elif result.symptom in ("values", "non-finite", "shape") and not report.model:
        _field("Cause", "unexplained: no known mistake gives this output")
    for clue in result.clues:
        _field("Clue", clue)
    for finding in report.findings:
        if finding.id == result.finding:
            remark = " (seen on another version)" if result.other_version else ""
            _field("Finding", f"{finding.id}{remark}: {finding.reason}")
    # A traceback ends with the failing frame, and faulthandler's dump of a thread begins with it.
    _, dumped, stack = result.log.rpartition("(most recent call first):\n")
    for number, line in enumerate(stack.splitlines()[:8] if dumped else stack.splitlines()[-8:]):
        print(f"  {'' if number else 'Output':15}{printable(line)[:200]}")


def _describe_smallest(failure: "Failure") -> None:
    from tensorparity_core.argument_files import holds_arrays
    from tensorparity_reports.results.model import OWN_INPUTS

    def show(value: Any) -> str:
        if isinstance(value, dict) or holds_arrays(value):
            return f"{len(value)} arrays"
        if isinstance(value, list) and len(value) > 8:
            return f"{len(value):,} items"
        if not hasattr(value, "shape"):
            return repr(value)
        small = value.dtype.kind in "iub" and value.size <= 8
        return (str(value.tolist()) if small else f"{value.dtype.name}{list(value.shape)}").replace(" ", "")

    arguments = failure.outcome.arguments or {}
    _field(
        "Arguments" if OWN_INPUTS in failure.instance.tags else "Shrunk to",
        ", ".join(f"{name}={show(value)}" for name, value in arguments.items()),
    )
    _field("There", failure.outcome.verdict.message.partition("\n")[0])


def _field(name: str, text: str) -> None:
    if text:
        width = min(shutil.get_terminal_size((100, 24)).columns, 120)
        wrapper = textwrap.TextWrapper(width, f"  {name:15}", " " * 17, break_on_hyphens=False)
        print(wrapper.fill(printable(text[:800])))
