"""What import-linter's contracts cannot say about the layers."""

import ast
import re
from collections import Counter
from pathlib import Path

from tensorparity._subjects.plugins import registry

ROOT = Path(__file__).parents[1]
PACKAGES = [
    package for root in ("runner", "specs", "reports", "plugins") for package in (ROOT / root).glob("tensorparity*")
]


def imports(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_no_package_imports_a_private_name_of_another():
    ours = {package.name for package in PACKAGES}
    crossing = [
        (str(file.relative_to(ROOT)), name)
        for package in PACKAGES
        for file in package.rglob("*.py")
        for name in imports(file)
        if name.partition(".")[0] in ours - {package.name}
    ]
    assert len(crossing) > 100
    assert [(file, name) for file, name in crossing if "._" in name] == []


def test_the_pipeline_names_no_spec_model_or_framework():
    plugins = registry.load()
    names = {*plugins.specs, *plugins.backends} - {
        "numpy",
        "equal",
        "resize",
    }  # the host's own library, and English words
    names |= {"position_ids", "token_type_ids", "cache_position", "pooler_output", "NBits", "MatMulInteger"}
    pattern = re.compile(rf"\b({'|'.join(names)})\b(?!-base|-scaling)", re.IGNORECASE)  # these are mistakes' ids
    stages = "_execution", "_causes", "_locate", "_judge", "_oracles", "_subjects"
    folders = [ROOT / "runner/tensorparity" / stage for stage in stages]
    files = [file for folder in [*folders, ROOT / "runner/tensorparity_core"] for file in folder.rglob("*.py")]
    assert len(files) > 40
    assert [(file.name, name) for file in files for name in pattern.findall(file.read_text())] == []


def test_no_class_name_is_defined_twice():
    trees = [ast.parse(file.read_text()) for package in PACKAGES for file in package.rglob("*.py")]
    names = Counter(node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    assert len(names) > 200
    assert [name for name, times in names.items() if times > 1] == []
