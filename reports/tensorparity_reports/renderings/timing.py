"""Where a run's time went."""

from tensorparity_core.text import count
from tensorparity_reports.results.model import Report


def by_backend(report: Report) -> dict[str, float]:
    """Each backend's own time: start-up plus calls."""
    spent = {backend.label: backend.startup_seconds for backend in report.backends}
    for result in report.results:
        spent[result.label] += result.seconds
    return spent


def sentence(report: Report) -> str:
    spent = by_backend(report)
    if not any(spent.values()):
        return ""
    startup = sum(backend.startup_seconds for backend in report.backends)
    parts: dict[str, float] = {"start-up": startup, "calls": sum(spent.values()) - startup}
    if report.workers:  # as shares of the run's length, so that they add up to it
        parts = {"set-up": report.install_seconds, **{name: value / report.workers for name, value in parts.items()}}
        parts["judging and waiting"] = report.seconds - sum(parts.values())
    shares = ", ".join(f"{name} {_seconds(value)}" for name, value in parts.items() if value >= 0.05)
    where = f"Time on {count(report.workers, 'worker')}" if report.workers else "Time inside the backends"
    text = f"{where}: {shares or 'under 0.1 s'}."
    if len(spent) > 1:
        slowest = max(spent, key=spent.__getitem__)
        text += f" Slowest: {slowest}, {_seconds(spent[slowest])}."
    return text


def _seconds(value: float) -> str:
    return f"{value:.1f} s" if value < 10 else f"{value:,.0f} s"
