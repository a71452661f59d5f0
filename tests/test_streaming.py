"""`hop streaming`, against what Hadoop's manual says and against plain models of it."""

import bz2
import gzip
import io
import json
import os
import random
import re
import shlex
import signal
import sys
import tarfile
import time
import zipfile
import zlib
from collections import Counter
from decimal import Decimal
from functools import reduce

import fsspec
import psutil
import pytest
from piped import cli, parts  # noqa: F401

import hop
from hop.hadoop.command import split_command

COMPARATOR = (
    "mapreduce.job.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator"
)
PARTITIONER = "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner"
WORDS = "-mapper " + shlex.quote(r"""awk '{for (i = 1; i <= NF; i++) print $i "\t1"}'""")
SUMS = shlex.quote(r"""awk '{n[$1] += $2} END {for (w in n) print w "\t" n[w]}'""")
ADDRESSES = "11.12.1.2\n11.14.2.3\n11.11.4.1\n11.12.1.1\n11.14.2.2\n"
DOTTED = (
    "-D stream.map.output.field.separator=. -D stream.num.map.output.key.fields=4 "
    "-D map.output.key.field.separator=. -mapper cat -reducer cat"
)


@pytest.fixture
def streaming(cli, save, tmp_path):  # noqa: F811
    """Runs a line of flags on some text, and gives the part files."""

    def streaming(text, flags):
        source = [] if text is None else ["-input", save(text).name]
        streaming.printed = cli("streaming", *source, "-output", "out", *shlex.split(flags))
        return parts(tmp_path / "out")

    return streaming


def prose(lines, seed=0):
    words = [f"w{n}" for n in range(300)]
    pick = random.Random(seed).choices
    return "".join(" ".join(pick(words, k=8)) + "\n" for _ in range(lines))


def counts(texts):
    pairs = [line.split("\t") for text in texts for line in text.decode().splitlines()]
    assert len(dict(pairs)) == len(pairs)
    return {word: int(count) for word, count in pairs}


def java_hash(numbers, start):
    return reduce(lambda total, n: (31 * total + n) % 2**32, numbers, start) & 0x7FFFFFFF


def signed(data):
    return memoryview(data).cast("b")


def wait_for(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def have_ended(pid_file):
    def is_running(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return not any(is_running(int(pid)) for pid in pid_file.read_text().split())


# The protocol


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("b\na\t1\t2\n\n", "-mapper cat -reducer cat", ["\t\na\t1\t2\nb\t\n"]),
        ("b\r\na\rc", "-mapper cat", ["a\t\nb\t\nc\t\n"]),
        ("\ufeffb\na\n", "-mapper cat -reducer NONE", ["b\t\na\t\n"]),
        ("b\na\n", "-mapper cat -reducer false -D mapred.reduce.tasks=0", ["b\t\na\t\n"]),
        (
            "b\na\n",
            "-mapper cat -reducer NONE -Dstream.map.output=keyonlytext",
            ["b\na\n"],
        ),
        (
            "b\na\n",
            "-mapper cat -reducer 'cut -f1' -D stream.reduce.output=keyonlytext",
            ["a\nb\n"],
        ),
        ("a.b\n", "-mapper \"tr . '\\n'\" -reducer 'wc -l'", ["2\t\n"]),
        ("a\n", "-mapper 'echo $HOME | * >x' -reducer NONE", ["$HOME | * >x\t\n"]),
        ("", "-mapper 'echo hi' -reducer cat", ["hi\t\n"]),
        ("a\n", "-mapper true -reducer 'wc -l'", [""]),
        ("a\n", "-mapper false -D stream.non.zero.exit.is.failure=false", [""]),
        ("a\n" * 2_000_000, "-mapper 'head -2' -reducer 'head -1'", ["a\t\n"]),
        ("bb\na\n" * 3, "", ["0\tbb\n3\ta\n5\tbb\n8\ta\n10\tbb\n13\ta\n"]),
        ("b\tx\na\n", "-inputformat KeyValueTextInputFormat -reducer cat", ["a\t\nb\tx\n"]),
        (
            "b1x1y\n",
            "-inputformat org.apache.hadoop.mapred.KeyValueTextInputFormat "
            "-mapper cat -reducer cat "
            "-jobconf key.value.separator.in.input.line=1 -D stream.map.input.field.separator=2 "
            "-D stream.map.output.field.separator=2 -D stream.reduce.input.field.separator=3 "
            "-D stream.reduce.output.field.separator=1 -D mapred.textoutputformat.separator=::",
            ["b3x::y\n"],
        ),
        (
            "a<>b<>c<>d\ne<f\n",
            "-mapper cat -D 'stream.map.output.field.separator=<>' "
            "-D stream.num.map.output.key.fields=2",
            ["a<>b\tc<>d\ne<f\t\n"],
        ),
        (
            "a\nbb\r\nc\nd\ne",
            "-inputformat org.apache.hadoop.mapred.lib.NLineInputFormat -mapper cat -reducer NONE "
            "-D mapreduce.input.lineinputformat.linespermap=2",
            ["0\ta\n2\tbb\n", "6\tc\n8\td\n", "10\te\n"],
        ),
        # A line that starts right at a split's end is that split's.
        ("a\n" * 8, "-mapper 'wc -l' -reducer NONE -D mapred.map.tasks=2", ["5\t\n", "3\t\n"]),
        (
            "a\n" * 8,
            "-mapper 'wc -l' -reducer NONE -D mapred.map.tasks=2 -D mapred.min.split.size=99",
            ["8\t\n"],
        ),
        (
            ADDRESSES,
            f"{DOTTED} -D {COMPARATOR} -D mapreduce.partition.keycomparator.options=-k2,2nr",
            ["11.14.2.3\t\n11.14.2.2\t\n11.12.1.2\t\n11.12.1.1\t\n11.11.4.1\t\n"],
        ),
    ],
    ids=lambda each: str(each)[:40],
)
def test_lines(streaming, tmp_path, text, flags, expected):
    assert streaming(text, flags) == [each.encode() for each in expected]
    names = [f"part-{number:05}" for number in range(len(expected))]
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", *names]


def test_a_command_is_split_at_spaces_and_quotes():
    assert split_command("""sh  -c 'a "b"' c\\ d"e f"g ''""") == [
        "sh",
        "-c",
        'a "b"',
        "c\\",
        "d",
        "e f",
        "g",
    ]


def test_keys_sort_as_unsigned_bytes_into_hadoops_partitions(streaming):
    rng = random.Random(1)
    letters = [b"\0", b"\1", b"\2", b" ", b"a", b"\x7f", b"\x80", b"\xff", b"k" * 300]
    pairs = [
        (
            b"".join(rng.choices(letters, k=rng.randrange(5))),
            b"".join(rng.choices([*letters, b"\t"], k=2)),
        )
        for _ in range(30_000)
    ]
    text = b"".join(b"%b\t%b\n" % pair for pair in pairs)
    expected = [b""] * 70
    hashes = {key: java_hash(signed(key), 1) for key, _value in set(pairs)}
    for pair, times in sorted(Counter(pairs).items()):
        expected[hashes[pair[0]] % 70] += b"%b\t%b\n" % pair * times
    assert streaming(text, "-mapper cat -numReduceTasks 70 -D mapreduce.job.maps=7") == expected


@pytest.mark.parametrize(
    ("options", "hashed"),
    [
        (
            "-D mapred.text.key.partitioner.options=-k1,2",
            lambda f: signed(".".join(f[:2]).encode()),
        ),
        ("-D num.key.fields.for.partition=1", lambda f: signed(f[0].encode())),
        (
            "-D 'mapreduce.partition.keypartitioner.options=-k3,3 -k 1.1,1.1'",
            lambda f: signed("".join(f[2:3]).encode() + f[0].encode()[:1]),
        ),
        ("", lambda f: memoryview(".".join(f).encode("utf-16")[2:]).cast("H")),
    ],
)
def test_key_field_partitioner(streaming, options, hashed):
    rng = random.Random(2)
    keys = [rng.choices(["11", "é", "日本", "😀", "xyz"], k=rng.randint(1, 4)) for _ in range(300)]
    expected = [[] for _ in range(7)]
    for fields in keys:
        expected[java_hash(hashed(fields), 0) % 7].append(".".join(fields).encode())
    text = "".join(".".join(fields) + "\n" for fields in keys)
    found = streaming(text, f"{DOTTED} -partitioner {PARTITIONER} -numReduceTasks 7 {options}")
    assert [part.split(b"\t\n")[:-1] for part in found] == list(map(sorted, expected))


def number(text):
    return Decimal("0" + re.match(r"\d*(\.\d+)?", text.lstrip("-"))[0]) * (1 - 2 * (text[0] == "-"))


@pytest.mark.parametrize(
    ("options", "passes"),
    [
        ("-n", [(lambda f: number(f[0]), False)]),
        ("-r", [(lambda f: ",".join(f).encode(), True)]),
        ("-k2,2nr -k1,1", [(lambda f: f[0].encode(), False), (lambda f: number(f[1]), True)]),
        ("-r -k1,1n -k2", [(lambda f: f[1].encode(), True), (lambda f: number(f[0]), False)]),
        ("-k2.1,2.2", [(lambda f: f[1].encode()[:2], False)]),
    ],
)
def test_key_field_comparator(streaming, options, passes):
    fields = "0 -0.0 007 7 9 10 -3 -30 2.5 2.50 2.05 -2.5 -2.55 .5 é x xy 12345678901234567890123"
    rng = random.Random(3)
    keys = [rng.choices(fields.split(), k=2) for _ in range(500)]
    text = "".join(",".join(key) + "\n" for key in keys)
    for key, is_reversed in passes:
        keys.sort(key=key, reverse=is_reversed)
    flags = (
        f"-mapper cat -D {COMPARATOR} -D mapreduce.map.output.key.field.separator=, "
        f"-D 'mapred.text.key.comparator.options={options}'"
    )
    assert streaming(text, flags) == ["".join(",".join(key) + "\t\n" for key in keys).encode()]


def test_a_combiner_shrinks_what_is_shuffled(streaming):
    text = prose(5000)
    flags = f"{WORDS} -reducer {SUMS} -numReduceTasks 3 -D mapreduce.job.maps=3 --overwrite"
    shuffled = []
    for combiner in ("", f"-combiner {SUMS}"):
        found = streaming(text, f"{flags} {combiner} --format snapshots")
        assert counts(found) == Counter(text.split())
        last = json.loads(streaming.printed.out.splitlines()[-1])
        shuffled.append(last["counters"]["hop.shuffled_bytes"])
    assert shuffled[1] < shuffled[0] / 5


def test_aggregate(streaming):
    values = {
        "LongValueSum:sum": "1 1 -5 10",
        "LongValueMax:max": "9 10 -11",
        "LongValueMin:min": "9 10 -11",
        "DoubleValueSum:double": "1.5 1e7",
        "StringValueMax:last": "9 10",
        "StringValueMin:first": "9 10",
        "UniqValueCount:unique": "a b a c",
        "ValueHistogram:histogram": "a a b\t5 c d\t2",
    }
    lines = [f"{key}\t{each}\n" for key, some in values.items() for each in some.split(" ")]
    random.Random(4).shuffle(lines)
    (found,) = streaming("".join(lines), "-mapper cat -reducer aggregate -D mapreduce.job.maps=4")
    assert found.decode().splitlines() == [
        "double\t1.00000015E7",
        "max\t10",
        "min\t-11",
        "sum\t7",
        "last\t9",
        "first\t10",
        "unique\t3",
        "histogram\t4\t1\t2\t5\t2.5\t1.5",
    ]


def test_counters_and_status(streaming, save):
    save(
        "while read line; do echo reporter:counter:Lines,Read,1; done >&2\n"
        "printf 'reporter:%s\\n' counter:bad status:half status:done other >&2\n"
        "printf 'reporter:counter:Lines,A b,-2' >&2\n",
        "count.sh",
    )
    streaming("a\n" * 50, "-mapper count.sh -file count.sh -D mapreduce.job.maps=3")
    assert (
        streaming.printed.err
        == b"Counters: 2\n\tLines\n\t\tA b=-6\n\t\tRead=50\nhop: status: done\n"
    )


def test_the_environment(streaming, save, tmp_path):
    save(
        "<configuration><property><name>site.name</name><value>x</value></property></configuration>",
        "site.xml",
    )
    save(gzip.compress(b"a\n"), "in/b.gz")
    save("a\n", "in/a.txt")
    flags = "-input in -mapper env -reducer NONE -cmdenv 'A=b c=d' "
    flags += "-D my-job.x=1 -D mapred.job.name=n -conf site.xml"
    for number, (part, name) in enumerate(
        zip(streaming(None, flags), ["b.gz", "a.txt"], strict=True)
    ):
        found = {*part.decode().split("\t\n")}
        address = f"file:{tmp_path}/in/{name}"
        assert {f"mapreduce_map_input_file={address}", f"map_input_file={address}"} <= found
        assert {"A=b c=d", "my_job_x=1", "mapreduce_job_name=n", "mapred_job_name=n"} <= found
        assert {
            f"mapreduce_task_partition={number}",
            "mapred_task_is_map=true",
            "site_name=x",
        } <= found
        assert os.path.dirname(os.__file__) not in part.decode()  # as on a worker's PYTHONPATH


# Inputs, outputs and shipped files


def test_inputs(streaming, save):
    for name in ("a", "b", "c1", "c2", "d/x", "d/_logs/x", "d/.x.crc", "e1", "e3", "f", "g"):
        save(f"{name}\n", name)
    flags = f"-input a,b -input 'c*' d --input 'e{{1,2}},file:{os.getcwd()}/f' -mapper cat"
    assert streaming(None, flags)[0].split() == b"a b c1 c2 d/x e1 f".split()


def test_small_files_may_share_a_mapper(streaming, save):
    for number in range(10):
        save(f"{number}", f"in/{number}")
    flags = "-input in -mapper 'paste -sd+' -reducer NONE -inputformat CombineTextInputFormat "
    flags += "-D stream.map.input.ignoreKey=true -D mapred.max.split.size=4"
    assert streaming(None, flags) == [b"0+1+2+3\t\n", b"4+5+6+7\t\n", b"8+9\t\n"]


@pytest.mark.parametrize(
    ("codec", "suffix", "unpack"),
    [
        ("Gzip", "gz", gzip.decompress),
        ("BZip2", "bz2", bz2.decompress),
        ("Default", "deflate", zlib.decompress),
    ],
)
def test_compressed_output(streaming, tmp_path, codec, suffix, unpack):
    flags = "-mapper cat -numReduceTasks 2 -D mapred.output.compress=true "
    flags += "-D mapred.output.compression.codec="
    found = streaming("a\n", f"{flags}org.apache.hadoop.io.compress.{codec}Codec")
    assert list(map(unpack, found)) == [b"a\t\n", b""]
    assert (tmp_path / f"out/part-00001.{suffix}").exists()


@pytest.mark.parametrize(("mapper", "names"), [("cat", ["part-00002"]), ("true", [])])
def test_lazy_output(streaming, tmp_path, mapper, names):
    streaming("a\n", f"-mapper {mapper} --reducers 3 -lazyOutput")
    assert sorted(os.listdir(tmp_path / "out")) == ["_SUCCESS", *names]


def test_shipped_files_and_archives(streaming, save, tmp_path):
    save("#!/bin/sh\ntouch litter; xargs cat\n", "bin/show")
    save("one\n", "data/1.txt")
    save("two\n", "data/2.txt")
    save("import sys; sys.stdout.write(sys.stdin.read().upper())", "lib/upper.py")
    with zipfile.ZipFile(tmp_path / "z.jar", "w") as archive:
        archive.writestr("in/3.txt", "three\n")
    with tarfile.open(tmp_path / "t.tgz", "w:gz") as archive:
        archive.add(save("four\n", "4.txt"), "4.txt")
    flags = (
        "-files data/1.txt,data/2.txt#two,data#all -archives z.jar,t.tgz#t -file bin/show "
        f"-mapper bin/show -reducer '{sys.executable} lib/upper.py'"
    )
    (found,) = streaming("1.txt\ntwo\nall/1.txt\nz.jar/in/3.txt\nt/4.txt\n", flags)
    assert found.split() == b"FOUR ONE ONE THREE TWO".split()
    assert not (tmp_path / "litter").exists()


def test_with_nothing_shipped_commands_run_here(streaming, save):
    save("here\n", "side.txt")
    save("not the program", "xargs")
    assert streaming("side.txt\n", "-mapper 'xargs cat'") == [b"here\t\n"]


def test_an_archive_cannot_write_outside_its_folder(streaming, tmp_path):
    with tarfile.open(tmp_path / "t.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../../escaped"), io.BytesIO())
    with pytest.raises(hop.HopError, match=r"cannot unpack the archive t\.tar"):
        streaming("a\n", "-mapper cat -archives t.tar")


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("-inputformat SequenceFileInputFormat", "SequenceFileInputFormat is not supported"),
        ("-outputformat com.x.TextOutputFormat", "com.x.TextOutputFormat is not supported"),
        ("-partitioner com.x.Mine", "com.x.Mine is not supported"),
        ("-reducer org.apache.hadoop.mapred.lib.LongSumReducer", "class .*LongSumReducer"),
        ("-io typedbytes", "typedbytes is not supported"),
        ("-inputreader StreamXmlRecord,begin=a", "StreamXmlRecord.* is not supported"),
        ("-D textinputformat.record.delimiter=,", "textinputformat.record.delimiter"),
        ("-D mapred.output.value.groupfn.class=x", "groupfn.class=x is not supported"),
        ("-D mapred.output.compress=true -D mapred.output.compression.codec=Lz4", "Lz4 is not"),
        (f"-D {COMPARATOR} -D mapred.text.key.comparator.options=-k1g", "has '-k1g'"),
        ("-D stream.map.output.field.separator=", "cannot be ''"),
        ("-D novalue", "-D takes NAME=VALUE"),
        ("-numReduceTasks 5000", "from 0 to 4096"),
        ("-files missing.txt", "cannot ship missing.txt"),
        ("-files input.txt#../x", "cannot be shipped as"),
        ("-files input.txt#x,huge#x", "both be shipped as x"),
        ("-files huge", "pass 256MB"),
        ("-archives input.txt", "cannot unpack the archive input.txt"),
        ("-reducer no-such-program", "cannot start the reducer no-such-program"),
        ("-reducer aggregate", "must start with one of LongValueSum:"),
        ("--budget 5", "rows cannot be budgeted"),
        ("--format csv", "cannot write csv"),
    ],
)
def test_refusals(streaming, save, tmp_path, flags, message):
    os.truncate(save("", "huge"), 257 << 20)
    with pytest.raises(hop.HopError, match=message):
        streaming("a\n", f"-mapper cat {flags}")
    assert sorted(os.listdir(tmp_path)) == ["huge", "input.txt"]


def test_tuning_properties_are_accepted(streaming):
    tuning = "mapreduce.map.memory.mb=4096 io.sort.mb=200 mapred.compress.map.output=true"
    flags = "".join(f" -D {each}" for each in tuning.split())
    assert streaming("a\n", f"-mapper cat -libjars x.jar -jt local -fs local{flags}") == [b"a\t\n"]


@pytest.mark.parametrize(
    ("flags", "status", "message"),
    [
        ("-input input.txt -output out -mapper false --retries 0", 1, b"exited with status 1"),
        ("-input input.txt -output out -maper cat", 1, b"-maper"),
        ("-input input.txt -output tmp", 4, b"already exists"),
        ("-input missing -output out", 5, b"missing does not exist"),
    ],
)
def test_exit_codes(shell, save, flags, status, message):
    save("a\n")
    done = shell.hop("streaming", *flags.split(), "--cluster", "inline")
    assert (done.returncode, message in done.stderr) == (status, True)
    assert sorted(os.listdir(shell.folder)) == ["input.txt", "tmp"]
    assert not os.listdir(shell.temporary)


# Snapshots


def test_snapshots_rerun_the_reducer_into_a_folder_that_readers_skip(streaming, tmp_path):
    text = prose(2000)
    flags = f"{WORDS} -reducer {SUMS} -numReduceTasks 2 --every 25%"
    exact = Counter(text.split())
    assert counts(streaming(text, flags)) == exact
    snapshots = sorted((tmp_path / "out/_snapshots").iterdir())
    assert snapshots
    for folder in snapshots:
        assert sorted(os.listdir(folder)) == ["part-00000", "part-00001"]
        seen = Counter(counts(parts(folder)))
        assert seen <= exact and seen.total() % 8 == 0  # whole lines, in both partitions
        assert seen.total() / exact.total() == pytest.approx(int(folder.name) / 100, abs=0.02)
    assert hop.read_text(tmp_path / "out").agg(n=hop.count()).run().rows() == [(len(exact),)]


def test_a_reducer_may_fail_on_a_snapshot(streaming, tmp_path):
    reducer = "\"awk 'END {print NR; exit NR < 2000}'\""
    assert streaming(prose(2000), f"-mapper cat -reducer {reducer} --every 25%") == [b"2000\t\n"]
    assert not (tmp_path / "out/_snapshots").exists()


def test_urls(cli, save, tmp_path):  # noqa: F811
    text = prose(2000)
    source, out = (f"local://{path}" for path in (save(text), tmp_path / "out"))
    cli(
        "streaming",
        "-input",
        source,
        "-output",
        out,
        *shlex.split(f"{WORDS} -reducer {SUMS} --every 25%"),
    )
    assert counts(parts(tmp_path / "out")) == Counter(text.split())
    assert fsspec.open_files(f"{out}/_snapshots/*/part-00000")


def test_a_killed_run_keeps_its_snapshots_and_resumes(shell, save):
    text = prose(2000)
    save(text)
    save(
        'echo $$ >> "$1/pids"\n'
        'if [ "$mapreduce_task_partition" -ge 30 ] && [ ! -e "$1/go" ]; then exec sleep 600; fi\n'
        "exec tr ' ' '\\n'\n",
        "words.sh",
    )
    words = [
        *shlex.split("streaming -input input.txt -output out -file words.sh -reducer 'uniq -c'"),
        *("-mapper", f"words.sh {shell.folder}", "-D", "mapreduce.map.speculative=false"),
        *shlex.split("--every 25% --checkpoint saved --workers 2"),
    ]
    with shell.start(*words) as first:
        wait_for(lambda: any(shell.folder.glob("saved/**/manifest")))
        wait_for(lambda: any(shell.folder.glob("out/_snapshots/*/part-00000")))
        first.send_signal(signal.SIGKILL)
    wait_for(lambda: have_ended(shell.folder / "pids") and not os.listdir(shell.temporary))
    save("", "go")
    done = shell.hop(*words)
    assert b"resumed from the checkpoint" in done.stderr
    lines = map(str.split, parts(shell.folder / "out")[0].decode().splitlines())
    assert {word: int(count) for count, word in lines} == Counter(text.split())


# Commands that go wrong


@pytest.mark.parametrize("role", ["mapper", "combiner", "reducer"])
def test_a_failure_gives_the_end_of_standard_error(streaming, save, tmp_path, role):
    save("sleep 600 >/dev/null & echo $! >> pids; seq 200000 >&2; exit 3", "bad.sh")
    with pytest.raises(hop.HopError, match=f"the {role} sh bad.sh, on .* status 3") as raised:
        streaming("a\n", f"-mapper cat -{role} 'sh bad.sh' -D mapred.map.max.attempts=2")
    assert str(raised.value).endswith("199999\n  200000") and len(str(raised.value)) < 500
    assert len((tmp_path / "pids").read_text().split()) == 2
    wait_for(lambda: have_ended(tmp_path / "pids"))


@pytest.mark.parametrize(
    ("script", "timeout", "message"),
    [
        ("echo reporter:status:stuck >&2; wait", 300, "for 0.3 s.*\nIts last status: stuck"),
        ("exec >&- 2>&- <&-; wait", 300, "neither read, wrote nor reported"),
        ("yes flood >&2", 0, "(?s)256MB to standard error.*flood"),
        ("kill -9 $$", 0, "ended by signal 9"),
    ],
)
def test_a_stuck_command_leaves_no_child(streaming, save, tmp_path, script, timeout, message):
    save(f"sleep 600 >&- 2>&- & echo $$ $! > pids; {script}", "bad.sh")
    flags = f"-D mapred.task.timeout={timeout} -D mapreduce.map.maxattempts=1"
    with pytest.raises(hop.HopError, match=message):
        streaming("a\n", f"-mapper 'sh bad.sh' {flags}")
    wait_for(lambda: have_ended(tmp_path / "pids"))


def test_what_a_command_leaves_running_does_not_hold_the_job_up(streaming, save, tmp_path):
    save("sleep 600 & echo $! > pids; cat", "forks.sh")
    assert streaming("a\n", "-mapper 'sh forks.sh'") == [b"a\t\n"]
    wait_for(lambda: have_ended(tmp_path / "pids"))


@pytest.mark.parametrize("role", ["mapper", "reducer"])
def test_a_failed_attempt_counts_for_nothing(streaming, save, role):
    save("cat; echo reporter:counter:g,n,1 >&2; ! mkdir tried", "flaky.sh")
    found = streaming("a\n" * 400_000, f"-mapper cat -{role} 'sh flaky.sh'")
    assert found == [b"a\t\n" * 400_000] and b"\tn=1\n" in streaming.printed.err


def test_a_backup_overtakes_a_slow_mapper(streaming, save, tmp_path):
    save("if mkdir tried; then echo $$ > pids; exec sleep 600; fi; cat", "slow.sh")
    assert streaming("a\n" * 100, "-mapper 'sh slow.sh' -D mapreduce.job.maps=4") == [
        b"a\t\n" * 100
    ]
    wait_for(lambda: have_ended(tmp_path / "pids"))


def test_a_small_budget(shell, save):
    text = prose(60_000)
    save(text)
    flags = f"-input input.txt -output out {WORDS} -reducer {SUMS} --memory 1MB --mode blocking"
    assert shell.hop("streaming", *shlex.split(flags)).returncode == 0
    assert counts(parts(shell.folder / "out")) == Counter(text.split())
