"""The source files that a backend's interpreter is sent, since nothing of ours is installed there."""

import ast
import importlib.util
from pathlib import Path

Sources = dict[str, tuple[str, bytes]]  # module name: file name and content


def of_package(name: str, folder: Path) -> Sources:
    sources = {name: (str(folder / "__init__.py"), b"")}
    for file in sorted(folder.rglob("*.py")):
        parts = [name, *file.relative_to(folder).with_suffix("").parts]
        sources[".".join(parts).removesuffix(".__init__")] = (str(file), file.read_bytes())
    return sources


def of_module(module: str) -> Sources:
    """The whole top-level package that holds the module, found without importing it."""
    top = module.partition(".")[0]
    spec = importlib.util.find_spec(top)
    if spec and spec.submodule_search_locations:
        return of_package(top, Path(next(iter(spec.submodule_search_locations))))
    if spec and spec.origin:
        return of_file(top, spec.origin)
    raise FileNotFoundError(f"its module {module!r} is not installed beside tensorparity")


def of_file(name: str, file: str) -> Sources:
    return {name: (file, Path(file).read_bytes())}


def beside(port: Path) -> Sources:
    """The modules in a port's folder that it imports by a name written out, directly or not."""
    found: Sources = {}
    waiting = [port.read_bytes()]
    while waiting:
        for name in _imported(waiting.pop()) - found.keys() - {port.stem}:
            new = _in_folder(port.parent, name)
            found |= new
            waiting += [content for _, content in new.values()]
    return found


def _in_folder(folder: Path, name: str) -> Sources:
    if (folder / f"{name}.py").is_file():
        return of_file(name, str(folder / f"{name}.py"))
    has_code = any((folder / name).rglob("*.py"))  # a run folder may be named after a framework
    return of_package(name, folder / name) if has_code else {}


def _imported(source: bytes) -> set[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except (SyntaxError, ValueError):  # which its own interpreter reports, or does not mind
        return set()
    names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
    names += [node.module for node in nodes if isinstance(node, ast.ImportFrom) and node.module and not node.level]
    calls = [node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module")]
    names += [str(first.value) for call in calls for first in call.args[:1] if isinstance(first, ast.Constant)]
    return {name.partition(".")[0] for name in names} - {""}
