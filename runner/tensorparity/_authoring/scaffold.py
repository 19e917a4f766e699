"""Writes a plugin package that installs, registers and passes, ready to fill in."""

import re
from pathlib import Path

import jinja2

from tensorparity._subjects.plugins.registry import Registry
from tensorparity._subjects.process.signatures import definition
from tensorparity_core.errors import UsageError
from tensorparity_specs.internal.evaluation import SINGLE, named
from tensorparity_specs.internal.suite import instances

_TEMPLATE = Path(__file__).with_name("template")


def create(name: str, folder: Path | None, registry: Registry) -> tuple[Path, str]:
    """Returns the folder and the package's name."""
    if name == "all" or not re.fullmatch(r"[A-Za-z](?:[A-Za-z0-9_-]*[A-Za-z0-9])?", name):
        raise UsageError(f"{name!r} cannot name a plugin. Start with a letter, then use letters, digits, '-' and '_'.")
    package = f"tensorparity_{name.lower().replace('-', '_')}"
    if name.lower() in (*registry.backends, "core", "specs", "reports"):
        raise UsageError(f"The name {name!r} is taken. Choose another.")
    folder = folder or Path(f"tensorparity-{name}")

    specs = []
    for spec in registry.specs.values():
        arguments = next(instances(spec)).arguments(0)
        outputs = [name for name, output in named(spec.outputs(**arguments)).items() if not output.optional]
        returns = "one array" if outputs == [SINGLE] else f"a dict with {', '.join(outputs)}"
        specs.append({"name": spec.name, "summary": spec.summary, "definition": definition(spec), "returns": returns})
    try:
        if folder.exists() and any(folder.iterdir()):
            raise UsageError(f"{folder} is not empty. Choose another name, or another folder with --out.")
        for template in sorted(_TEMPLATE.rglob("*.jinja")):
            path = folder / str(template.relative_to(_TEMPLATE).with_suffix("")).replace("package", package)
            path.parent.mkdir(parents=True, exist_ok=True)
            text = jinja2.Template(template.read_text(), trim_blocks=True, keep_trailing_newline=True)
            path.write_text(text.render(name=name, package=package, specs=specs), encoding="utf-8")
    except OSError as error:
        raise UsageError(f"Cannot write to {folder}: {error.strerror}. Name another folder with --out.") from error
    return folder, package
