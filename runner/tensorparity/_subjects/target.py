"""A backend as one run has it: under a name, with the interpreter and the variables that the user chose."""

import shlex
from dataclasses import dataclass, field
from pathlib import Path

from tensorparity._subjects.plugins.declarations import Backend
from tensorparity._subjects.process.launch import ModelFile
from tensorparity_reports.results.model import config_flag


@dataclass(frozen=True)
class Target:
    name: str
    backend: Backend
    arguments: list[str]  # the flags that select it again
    port: Path | None = None  # the file, when the backend is one
    python: str | None = None  # the interpreter that the user named
    pinned: bool = False  # the user asked for these very requirements, so no other interpreter will do
    env: dict[str, str] = field(default_factory=dict)
    ssh: list[str] = field(default_factory=list)  # options, then the host
    explicit: bool = True  # asked for by name, so that being unavailable is an error
    named: bool = False  # asked for with -b, so that a run which judges nothing on it is incomplete
    configuration: Path | None = None  # the file that defines it
    implementations: dict[str, str] = field(default_factory=dict)  # by spec, a module or file from elsewhere
    witnesses: dict[str, str] = field(default_factory=dict)  # by framework, a file that sees it run compiled
    model: ModelFile | None = None  # when it is a whole model, to which the backend only lends its environment

    def command(self, words: str) -> str:
        """A command that takes this backend's name as its argument, as in command("env build")."""
        name = self.backend.name if self.model else self.name
        return shlex.join(["tensorparity", *words.split(), name, *config_flag(self.arguments)])
