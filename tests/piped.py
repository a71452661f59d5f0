"""Running `hop streaming` and `hop mrjob` in this process, on the tests' warm workers."""

import contextlib
import sys
from unittest import mock

import pytest

from hop.cli.commands import app


@pytest.fixture
def cli(tmp_path, monkeypatch, capfdbinary):
    """Gives what the command printed. Its folder is the test's own."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hop.cli.job_command.Session", lambda **_: contextlib.nullcontext())
    monkeypatch.setattr("hop.cli.job_command.gc", mock.Mock())
    monkeypatch.setattr(sys, "argv", list(sys.argv))
    monkeypatch.setattr(sys, "path", list(sys.path))

    def cli(*words):
        capfdbinary.readouterr()
        app(list(map(str, words)), standalone_mode=False)
        return capfdbinary.readouterr()

    return cli


def parts(folder):
    return [path.read_bytes() for path in sorted(folder.glob("part-*"))]
