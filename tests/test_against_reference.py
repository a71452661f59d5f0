"""Seeded random inputs and settings, against plain Python."""

import gzip
import random
from collections import Counter, defaultdict

import polars as pl
import pytest
from reference import column, count_words, lines_of, top, word_counts

import hop
from hop import planner
from hop.memory import Memory
from hop.sources import layout

PIECES = ["a", "b", "the", "é", "日本", "\u2029", " ", " ", "\t", "\n", "\n", "\r\n", "\r", "\0"]
PIECES += ["\v", "x" * 13, "long" * 40]

pytestmark = pytest.mark.usefixtures("any_pool")


class Case:
    def __init__(self, seed, save):
        draw = random.Random(seed)
        self.lines, paths = [], []
        for number in range(draw.randint(1, 4)):
            data = "".join(draw.choices(PIECES, k=draw.choice([0, 1, 30, 200]))).encode()
            data = data.removesuffix(b"\r") + draw.choice([b"", b"\xff"])
            self.lines += lines_of(data)
            packed = draw.random() < 0.3
            paths.append(save(gzip.compress(data) if packed else data, f"{number}.{'gz' * packed}"))
        self.plan = hop.read_text(paths)
        self.settings = {
            "page_size": draw.choice([None, 2, 3, 17, 500]),
            "reducers": draw.choice([None, 1, 2, 5]),
            "mode": draw.choice(["pipelined", "pipelined", "blocking"]),
            "seed": seed,
        }
        self.sampled = draw.random() < 0.5

    def rows(self, plan):
        if not self.sampled:
            return plan.run(**self.settings).rows()
        *_, last = plan.snapshots(every="30%", **self.settings)
        assert (last.kind, last.progress) == ("exact", 1)
        return last.rows()


@pytest.fixture(params=range(10))
def case(request, save, monkeypatch):
    if request.param % 2:  # take the paths of large inputs: kernels, and many spills to a task
        monkeypatch.setattr(planner, "SMALL_INPUT", 0)
        monkeypatch.setattr(Memory, "buffer", 1)
        monkeypatch.setattr(layout, "BATCH_BYTES", 8)
    return Case(request.param, save)


def test_lines_keep_their_order(case):
    assert case.rows(case.plan) == [(line,) for line in case.lines]


def test_word_counts(case):
    counts = count_words("\n".join(case.lines))
    assert sorted(case.rows(word_counts(case.plan))) == sorted(counts.items())
    assert case.rows(word_counts(case.plan).top(5, by="count")) == top(counts, 5)


def test_sort(case):
    assert case.rows(case.plan.sort("line")) == [(line,) for line in sorted(case.lines)]


def test_sort_is_stable(case):
    plan = case.plan.sort(pl.col("line").str.len_chars() % 3, descending=True)
    assert [line for (line,) in case.rows(plan)] == sorted(case.lines, key=lambda s: -(len(s) % 3))


def test_map_reduce(case):
    def mapper(line):
        for at, word in enumerate(line.split()):
            yield (word if at % 2 else (len(word), None)), at

    def add(key, values):
        yield key, sum(values)

    expected = defaultdict(int)
    for line in case.lines:
        for key, value in mapper(line):
            expected[key] += value
    rows = case.rows(case.plan.map_reduce(mapper, add, combiner=add))
    assert Counter(rows) == Counter(expected.items())


def test_two_shuffles(case):
    histogram = word_counts(case.plan).group_by("count").agg(words=hop.count())
    expected = Counter(count_words("\n".join(case.lines)).values())
    assert dict(case.rows(histogram)) == expected


def test_row_steps(case):
    plan = case.plan.filter(pl.col("line") != "").flat_map(lambda line: line.split("a")).map(len)
    expected = [len(piece) for line in case.lines if line for piece in line.split("a")]
    assert column(plan, **case.settings) == expected
