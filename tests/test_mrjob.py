"""`hop mrjob`, against mrjob's own runners."""

import gzip
import importlib
import json
import os
import random
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

import mrjob.examples
import pytest
from piped import cli, parts  # noqa: F401

import hop

# ruff: noqa: F811

EXAMPLES = Path(mrjob.examples.__file__).parent
POEMS = sorted(EXAMPLES.glob("docs-to-classify/*.txt"))


@pytest.fixture
def inputs(save):
    words = ["the", "quick", "Über", "you", "don't", "and", "sun", "a\tb", "x\r"]
    rng = random.Random(5)
    text = "".join(" ".join(rng.choices(words, k=rng.randrange(7))) + "\n" for _ in range(300))
    return [save(text.encode() + b"caf\xe9").name, save(gzip.compress(b"sun up\n"), "b.gz").name]


@pytest.fixture
def script(save):
    def script(body, top=""):
        lines = ["from mrjob.job import MRJob", "from mrjob.step import MRStep", top]
        lines += ["class Job(MRJob):", textwrap.indent(textwrap.dedent(body), "    ")]
        return save(
            "\n".join([*lines, 'if __name__ == "__main__":', "    Job.run()"]), "job.py"
        ).name

    return script


def inline(name, *arguments):
    """mrjob's inline runner is its local one without the processes."""
    module = importlib.import_module(f"mrjob.examples.{name}")
    (job,) = (
        each
        for each in vars(module).values()
        if getattr(each, "__module__", "") == module.__name__ and isinstance(each, type)
    )
    with job(["--no-conf", *map(str, arguments)]).make_runner() as runner:
        runner.run()
        return b"".join(runner.cat_output())


def local(path, *arguments):
    command = [sys.executable, path, "-q", "-r", "local", "--no-bootstrap-mrjob", *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout


def lines(output):
    assert output
    return sorted(output.split(b"\n"))


@pytest.mark.parametrize(
    "name",
    [
        "count_lines_by_file",
        "count_lines_right",
        "count_lines_wrong",
        "most_used_word",
        "next_word_stats",
        "wc",
        "word_freq_count",
    ],
)
def test_examples(cli, inputs, name):
    arguments = [*inputs, "--num-cores", 2 if name == "count_lines_wrong" else 1]
    ours = cli("mrjob", EXAMPLES / f"mr_{name}.py", *arguments).out
    assert lines(ours) == lines(inline(f"mr_{name}", *arguments))


@pytest.mark.parametrize("words", ["mr_grep.py -e sun", "mr_words_containing_u_freq_count.py"])
def test_examples_that_run_commands(cli, inputs, words):
    name, *options = words.split()
    arguments = [EXAMPLES / name, *options, inputs[1], "--num-cores", "1"]
    assert lines(cli("mrjob", *arguments).out) == lines(local(*arguments))


def test_the_text_classifier(cli):
    """Its sums of floats and its dicts go by the order of a set."""

    def parsed(output):
        rounded = {"parse_float": lambda text: round(float(text), 9)}
        pairs = (line.split(b"\t") for line in output.splitlines())
        return {key: json.loads(value, **rounded) for key, value in pairs}

    arguments = [*POEMS[2:6], "--max-ngram-size", 2, "--no-test-set"]
    ours = parsed(cli("mrjob", EXAMPLES / "mr_text_classifier.py", *arguments).out)
    assert len(ours) > 10 and ours == parsed(inline("mr_text_classifier", *arguments))


def test_the_log_sampler(cli, save):
    source = save("".join(f"{n}\n" for n in range(50)))
    sample = cli(
        "mrjob", EXAMPLES / "mr_log_sampler.py", source, "--sample-size", 5, "--num-cores", 1
    ).out
    assert len({*map(int, sample.split())} & {*range(50)}) == 5


def test_a_combiner_gets_what_it_would_have_decoded(cli, script, save):
    job = script(
        """
        def mapper(self, _, line):
            reused = [line]
            for key in ("a", ("a", 1), ["a", 1], 2, 2.5, True, None, {"k": 1}):
                yield key, 1
                yield key, (line, {1: 2})
                yield key, reused
                reused.append(0)
        def combiner(self, key, values):
            self.increment_counter("keys", "combined")
            yield repr(key), list(map(repr, values))
        def reducer(self, key, values):
            yield key, sum(values, [])
        """
    )
    arguments = [job, save("x\nz\ny\n").name, "--num-cores", "1"]
    ours = cli("mrjob", *arguments)
    assert lines(ours.out) == lines(local(*arguments))
    assert b"combined=14\n" in ours.err


def test_a_mapper_may_exit_early_and_import_its_neighbour(cli, script, save):
    save("LAST = 'b'", "neighbour.py")
    job = script(
        """
        def mapper(self, _, line):
            yield line, 1
            if line == neighbour.LAST:
                sys.exit()
        def combiner(self, key, ones):
            yield key, sum(ones)
        """,
        "import neighbour, sys",
    )
    found = cli("mrjob", job, save("a\na\nb\nc\n"), "-D", "mapreduce.job.maps=1").out
    assert found == b'"a"\t2\n"b"\t1\n'


def test_tasks_share_no_state_and_steps_have_their_own_jobconf(cli, script, save):
    job = script(
        """
        seen = []
        def steps(self):
            return [
                MRStep(mapper=self.note, mapper_final=self.tell, reducer=self.add),
                MRStep(mapper=self.name, jobconf={"my.name": "n"}),
                MRStep(reducer_cmd="tr n N"),
            ]
        def note(self, _, line):
            self.seen.append(line)
        def tell(self):
            yield None, len(self.seen)
        def add(self, _, counts):
            yield os.environ.get("my_name"), sum(counts)
        def name(self, key, value):
            yield os.environ["my_name"], [key, value]
        """,
        "import os",
    )
    assert cli("mrjob", job, save("a\n" * 30), "--num-cores", 2).out == b'"N"\t[Null, 30]\n'


def test_options_files_and_setup(cli, script, save, tmp_path):
    job = script(
        """
        DIRS = ["data"]
        def configure_args(self):
            super().configure_args()
            self.add_passthru_arg("--seed")
            self.add_file_arg("--table")
        def mapper(self, _, line):
            import zipped
            paths = self.options.table, "data/x", os.environ["MADE"]
            texts = [open(path).read() for path in paths]
            yield line, [self.options.seed, zipped.X, os.environ["A"], *texts]
        """,
        "import os",
    )
    for name in ("far/table", "data/x", "far/made"):
        save(name, name)
    with zipfile.ZipFile(tmp_path / "lib.zip", "w") as archive:
        archive.writestr("zipped.py", "X = 7")
    arguments = [
        job,
        save("a\n"),
        "--table",
        "far/table",
        "--py-files",
        "lib.zip",
        "--cmdenv",
        "A=b",
    ]
    arguments += ["--setup", "echo noise; export MADE=far/made#", "--output-dir", "out"]
    with pytest.raises(hop.HopError, match=r"both HOP and job\.py take --seed"):
        cli("mrjob", *arguments, "--seed", 3)
    cli("mrjob", "--seed", 1, *arguments, "--retries=0", "--", "--seed", 3)
    assert parts(tmp_path / "out") == [b'"a"\t["3", 7, "b", "far/table", "data/x", "far/made"]\n']
    assert (tmp_path / "out/_SUCCESS").exists()


def test_a_chain_has_snapshots_and_is_explained(cli, save):
    source = save("sun moon sun\n" * 40)
    job = EXAMPLES / "mr_most_used_word.py"
    jobs = json.loads(cli("mrjob", job, source, "--explain", "--format", "jsonl").out)["jobs"]
    assert [(each["output"], "step 2" in each["shuffle"]) for each in jobs] == [
        ("held", False),
        ("the client", True),
    ]
    options = "--format", "snapshots", "--every", "25%", "-D", "mapreduce.job.maps=4"
    *_early, last = map(json.loads, cli("mrjob", job, source, *options).out.splitlines())
    assert (last["kind"], last["rows"]) == ("exact", [{"line": '"sun"'}])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mr_boom.py", "(?s)the mapper of step 1 .* on b.gz.*Exception: BOOM$"),
        ("mr_nick_nack.py", "MultipleValueOutputFormat is not supported"),
        ("mr_spark_wordcount.py", "is a spark step"),
        ("__init__.py", "never ran a job"),
        ("missing.py", "is not a file"),
    ],
)
def test_errors(cli, inputs, name, message):
    with pytest.raises(hop.HopError, match=message):
        cli("mrjob", EXAMPLES / name, inputs[1], "-D", "mapreduce.map.maxattempts=1")


def test_standard_input(shell):
    done = shell.hop("mrjob", EXAMPLES / "mr_word_freq_count.py", "--num-cores", 1, stdin=b"b a B")
    assert (done.stdout, done.stderr) == (b'"a"\t1\n"b"\t2\n', b"")
    assert not os.listdir(shell.temporary)
