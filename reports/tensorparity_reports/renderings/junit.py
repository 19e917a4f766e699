"""junit.xml: a suite for each backend, and a test case for each result."""

from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from tensorparity_core.array_files import ArrayStore
from tensorparity_core.text import printable
from tensorparity_reports.renderings import commands
from tensorparity_reports.renderings.model_facts import facts
from tensorparity_reports.results.generator import GENERATOR
from tensorparity_reports.results.grouping import grouped
from tensorparity_reports.results.model import BackendInfo, Report, Result
from tensorparity_reports.results.verdict import unmet_requirements

_COUNTED = {"failures": "failure", "errors": "error", "skipped": "skipped"}


def render(report: Report, store: ArrayStore) -> str:
    results = grouped(report.results, by=lambda result: result.key[:2])
    unmet, folder = unmet_requirements(report), store.folder.parent

    root = Element("testsuites", name="tensorparity", time=f"{report.seconds:.3f}")
    for backend in report.backends:
        own = results[backend.key]
        suite = _add(root, "testsuite", name=backend.label, time=f"{sum(r.seconds for r in own):.3f}")
        properties = _add(suite, "properties")
        setting = {"python": backend.python, "device": backend.device, "mode": backend.mode}
        for name, value in (setting | backend.versions).items():
            _add(properties, "property", name=name, value=value)
        for result in own:
            _test_case(suite, result, backend, report, folder)
        remarks = [backend.message, *(f"{i.status} in {i.case}: {i.message}" for i in backend.incidents)]
        remarks += [f"--require {spec} is not met" for other, spec in unmet if other is backend]
        if text := "\n".join(filter(None, remarks)):
            _add(suite, "system-err", text)
    for element in (root, *root):
        element.set("tests", str(sum(1 for _ in element.iter("testcase"))))
        element.attrib |= {name: str(sum(1 for _ in element.iter(tag))) for name, tag in _COUNTED.items()}
    del root.attrib["skipped"]  # junit-10.xsd allows it on a suite only
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n<!-- generator: {GENERATOR} -->\n{tostring(root, "unicode")}\n'


def _test_case(suite: Element, result: Result, backend: BackendInfo, report: Report, folder: Path) -> None:
    case = _add(suite, "testcase", classname=f"{backend.label}.{result.spec}", name=result.case)
    case.set("time", f"{result.seconds:.3f}")
    message = f"{result.cause}: {result.message}" if result.cause else result.message
    if result.unexpected:
        known = "\n".join(f"{fact.label}: {fact.text}" for fact in facts(result, report))
        advice = f"{cause.summary} Fix: {cause.fix}" if (cause := report.cause_of(result)) else ""
        rerun = commands.rerun(result, backend, report, folder)
        parts = [result.message, known, advice, *result.clues, result.log, rerun]
        text = "\n\n".join(filter(None, parts))
        _add(case, "failure" if result.status == "mismatch" else "error", text, type=result.status, message=message)
    elif result.failed:
        _add(case, "skipped", message=f"known finding {result.finding}: {result.status}: {message}")
    elif result.status == "observed":  # nothing was judged, so it is no pass
        _add(case, "skipped", message=f"observed: {result.convention}")
    elif result.status != "pass":
        _add(case, "skipped", message=f"{result.status}: {message}")


def _add(parent: Element, tag: str, text: str = "", /, **attributes: str) -> Element:
    element = SubElement(parent, tag, {name: printable(value) for name, value in attributes.items()})
    element.text = printable(text)
    return element
