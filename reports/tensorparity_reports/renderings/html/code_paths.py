"""Results counted by the kind of kernels that computed them."""

from collections import Counter, defaultdict

from tensorparity_reports.results.model import Report, Route

ROUTES: dict[Route, str] = {
    "fallback": "fell back",
    "eager": "not compiled",
    "compiled": "compiled",
    "native": "native",
    "generic": "generic",
}


def code_paths(report: Report) -> dict[tuple[str, str, str], dict[Route, int]]:
    """By spec, backend and device, where there is evidence."""
    found: defaultdict[tuple[str, str, str], Counter[Route]] = defaultdict(Counter)
    for result in report.results:
        if result.route:
            found[result.spec, *result.key[:2]][result.route] += 1
    return {key: {route: counts[route] for route in ROUTES if counts[route]} for key, counts in found.items()}
