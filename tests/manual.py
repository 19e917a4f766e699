"""Reads the manual's code blocks, and does with each what a reader would.

    python, toml  With a first line of `# PATH`, it is added to that file, and a test file is also run.
                  Python without such a line is run as it is.
    diff          It is applied to the one file that has its old lines.
    sh            Each line is a command. It must exit with 0, unless it ends in `# exits with N`.
    console       The same after `$ `. The lines below must be in the output, and FAILED there means a status of 1.
    yaml          The `run:` steps of a workflow are commands.
    math          A formula, which is the only thing that nothing runs.

An indented block counts as sh. With UPDATE_DOCS=1, a line that is no longer in the output becomes the most similar one.
"""

import difflib
import os
import re
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[1]
_BLOCK = re.compile(r"^ *```(\w*)\n(.*?)^ *```$|(?<=\n\n)((?: {4}[^\n]*\n)+)", re.MULTILINE | re.DOTALL)
_FOUND_UNNAMED = r"tensorparity(-findings)?\.toml|.*/plugin\.py"  # files that tensorparity looks for by itself


class Command(NamedTuple):
    line: str
    shown: list[str]

    @property
    def words(self):
        return shlex.split(self.line, comments=True)

    @property
    def status(self):
        stated = re.search(r"# exits with (\d+)$", self.line)
        return int(stated[1]) if stated else int(any(line.startswith("FAILED") for line in self.shown))


class Block(NamedTuple):
    page: Path
    language: str
    text: str

    @property
    def file(self):
        named = self.language in ("python", "toml") and re.match(r"# (\S+\.\w+)\n", self.text)
        return named[1] if named else None

    @property
    def commands(self):
        if self.language == "console":
            before, *parts = re.split(r"^\$ ", self.text, flags=re.MULTILINE)
            assert not before, f"{self.page.name} shows output without its command: {before}"
            return [Command(line, shown) for line, *shown in map(str.splitlines, parts)]
        pattern = {"sh": r".+", "yaml": r"run: (.*)"}.get(self.language)
        return [Command(line, []) for line in re.findall(pattern, self.text)] if pattern else []


def blocks(page):
    return [
        Block(page, "sh", textwrap.dedent(indented)) if indented else Block(page, language, text)
        for language, text, indented in _BLOCK.findall(page.read_text())
    ]


def prose(page):
    return _BLOCK.sub("", page.read_text())


class Reader:
    """Follows pages in one folder. `is_elsewhere` gets a page and a command or block, and says to leave it out."""

    def __init__(self, folder, cli, is_elsewhere):
        self.folder, self._cli, self._is_elsewhere = folder, cli, is_elsewhere
        self.path = [Path(sys.executable).parent]
        self.variables = {}
        self.outputs = {}  # by command, from its first run
        self._activation = ""

    def follow(self, page):
        """A command that an earlier page has run is taken as a quotation from there."""
        quoted, own = dict(self.outputs), blocks(page)
        for number, block in enumerate(own):
            if block.language == "math" or (not block.commands and self._is_elsewhere(page, block.text)):
                continue
            if block.file:
                self._save(block, own[:number], own[number + 1 :])
            elif block.language == "python":
                self.run(Command(shlex.join(["python", "-c", block.text]), []))
            elif block.language == "diff":
                self._patch(block)
            else:
                assert block.commands, f"Nothing runs this block of {page.name}:\n{block.text}"
                commands = [command for command in block.commands if not self._is_elsewhere(page, command.line)]
                _check_shown(block, [(each, quoted.get(each.line) or self.run(each)) for each in commands])

    def run(self, command):
        program, *arguments = command.words
        if program == "tensorparity" and not self._activation:
            done = self._cli(*arguments, env=self.variables or None)
            status = done.status
        else:
            path = os.pathsep.join([*map(str, self.path), os.environ["PATH"]])
            variables = {**os.environ, "PATH": path, "COLUMNS": "120", **self.variables}
            script = ["sh", "-ec", self._activation + command.line]
            done = subprocess.run(script, cwd=self.folder, env=variables, capture_output=True, text=True)
            status = done.returncode
        assert status == command.status, f"{command.line} exits with {status}:\n{done.stdout}{done.stderr}"
        if program == ".":
            self._activation = f"{command.line}\n"
        self.outputs.setdefault(command.line, done.stdout)
        return done.stdout

    def _save(self, block, earlier, later):
        file = self.folder / block.file
        with file.open("a") as stream:
            stream.write(block.text)
        lines = [command.line for other in later for command in other.commands]
        if file.name.startswith("test_") and not any(file.name in line for line in lines):
            assert " passed" in self.run(Command(f"pytest {block.file}", []))
            return
        is_named = any(file.stem in other.text for other in earlier + later)
        assert later, f"Nothing in {block.page.name} comes after {block.file} to run it"
        assert is_named or re.fullmatch(_FOUND_UNNAMED, block.file), f"Nothing in {block.page.name} uses {block.file}"

    def _patch(self, block):
        lines = block.text.splitlines(keepends=True)
        old, new = ("".join(line[1:] for line in lines if line[0] != other) for other in "+-")
        (file,) = [file for file in self.folder.glob("*.py") if old in file.read_text()]
        file.write_text(file.read_text().replace(old, new))


def _check_shown(block, runs):
    text = block.text
    for command, output in runs:
        printed = [line.rstrip() for line in output.splitlines()]
        for line in filter(None, command.shown):
            if line not in printed:
                similar = difflib.get_close_matches(line, printed, 1, 0.4) if os.environ.get("UPDATE_DOCS") else []
                assert similar, f"{block.page.name} shows {line!r}. Set UPDATE_DOCS=1 to take it from:\n{output}"
                text = text.replace(f"\n{line}\n", f"\n{similar[0]}\n", 1)
    if text != block.text:
        block.page.write_text(block.page.read_text().replace(block.text, text, 1))
