"""For the plugins that load whole models."""

import contextlib

import pytest

from tensorparity._authoring import loader_checks


@pytest.fixture(scope="session")
def tiny(zoo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    zoo.run("torch", zoo.FOLDER / "tiny_decoders.py", cwd=folder)
    return folder


@pytest.fixture
def conforms():
    """Runs `loader_conformance`'s checks on a file that a fixture has made."""

    def check(file, inputs):
        with loader_checks.called(str(file), inputs) as called:
            for own in loader_checks.CHECKS:
                with contextlib.suppress(pytest.skip.Exception):  # of one check, for a part that it lacks
                    own(called)

    return check


@pytest.fixture
def refusal(cli, port):
    """The one message that a bad target gets."""

    def of(target):
        run = cli("compare", port("def model(): return lambda x: x", "same.py"), target, "--shape", "x=2,4")
        assert (run.status, run.stderr.count("Error: "), "Traceback" in run.text) == (2, 1, False), run.text
        return run.text

    return of
