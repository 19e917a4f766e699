"""The specs' own cases, as the user selects them."""

from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tensorparity._execution.planning.options import Options
from tensorparity._execution.planning.selection import check_names, part, select, shard
from tensorparity._execution.workload import Announce, Notes, Request, Workload
from tensorparity._subjects.plugins.registry import Registry, is_built_in
from tensorparity._workloads import quick
from tensorparity_core.errors import UsageError
from tensorparity_reports.results.model import Part, Report


class SuiteRequest(Request):
    command = "run"

    def workload(self, options: Options, registry: Registry, announce: Announce) -> Workload:
        specs = registry.specs
        cases = select(options, specs)
        if options.quick and not (cases := quick.chosen(cases, options.dtypes)):
            raise UsageError("None of the selected cases is among those of --quick. Leave out --quick, or -k.")
        check_names("spec", options.require, specs)
        for name in options.require:
            if all(instance.spec.name != name for instance in cases):
                raise UsageError(f"--require {name} can never be met, as no case of it is selected. Add -s {name}.")
        built_in = [case for case in cases if is_built_in(case.spec) and "generated" not in case.case.tags]
        return _Shard(
            cases=shard(cases, options.shard),
            part=part(cases, options.shard),
            partial=["--quick"] * options.quick,
            first=frozenset(case.id for case in quick.chosen(built_in, options.dtypes)),
        )


@dataclass(kw_only=True)
class _Shard(Workload):
    part: Part

    def add_section(self, report: Report, notes: Notes, folder: Path) -> Report:
        backends = [replace(backend, parts=[replace(self.part, code=backend.code)]) for backend in report.backends]
        return replace(report, backends=backends)
