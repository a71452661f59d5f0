"""Streaming and mrjob programs that only the client's machine has."""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import mrjob.examples
import pytest

from experiments.testbed import PRIVATE


@pytest.fixture
def hop(cluster):
    def hop(*words):
        command = [Path(sys.executable).with_name("hop"), *words, "--cluster", "ray"]
        return subprocess.run(command, stdout=subprocess.PIPE, check=True, cwd=hop.folder).stdout

    with tempfile.TemporaryDirectory(dir=PRIVATE) as hop.folder:
        yield hop


def test_streaming(hop, tmp_path):
    Path(hop.folder, "words.sh").write_text("tr ' ' '\\n'")
    (tmp_path / "in").write_text("a b a\n" * 1000)
    places = "-input", tmp_path / "in", "-output", tmp_path / "out"
    hop("streaming", *places, "-mapper", "sh words.sh", "-reducer", "uniq -c", "--every", "50%")
    assert (tmp_path / "out/part-00000").read_text().split() == ["2000", "a", "1000", "b"]


def test_mrjob(hop, tmp_path):
    for name in ("mr_most_used_word.py", "stop_words.txt"):
        shutil.copy(Path(mrjob.examples.__file__).with_name(name), hop.folder)
    (tmp_path / "in").write_text("the the the sun moon sun\n")
    assert hop("mrjob", "mr_most_used_word.py", tmp_path / "in") == b'"sun"\n'
