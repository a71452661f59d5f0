"""Each example, run from the command line against an answer worked out another way."""

import io
import math
import random
from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import pytest

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(shell):
    def run(name, *arguments):
        result = shell.hop("run", EXAMPLES / f"{name}.py", *arguments, "--workers", 2)
        assert result.returncode == 0, result.stderr.decode()
        return pl.read_csv(io.BytesIO(result.stdout)).rows()

    return run


def sentences(count):
    draw, words = random.Random(0), ["the", "a", "cat", "dog", "saw", "ran", "Big", "small"]
    return [" ".join(draw.choices(words, range(8, 0, -1), k=6)) for _ in range(count)]


def graph(save, edges):
    return save("source,target\n" + "".join(f"{a},{b}\n" for a, b in edges), "edges.csv")


def test_top_words(run, save):
    assert run("top_words", save("the cat saw the dog\nThe dog ran\n"))[0] == ("dog", 2)


@pytest.mark.parametrize("name", ["pairs", "stripes"])
def test_co_occurrence(run, save, name):
    lines = sentences(2000)
    pairs = Counter(pair for line in lines for pair in pairwise(line.lower().split()))
    firsts = Counter(word for word, _follower in pairs.elements())
    expected = {" ".join(pair): count / firsts[pair[0]] for pair, count in pairs.items()}
    assert dict(run(name, save("\n".join(lines)))) == pytest.approx(expected)


def test_naive_bayes(run, save):
    documents = [("good" if "cat" in text else "bad", text) for text in sentences(500)]
    path = save("label,text\n" + "".join(f"{a},{b}\n" for a, b in documents), "reviews.csv")
    counts = Counter((label, word) for label, text in documents for word in text.lower().split())
    labels = Counter(label for label, _text in documents)
    rows = run("naive_bayes", path)
    assert len(rows) == len(counts)
    for label, word, prior, likelihood in rows:
        assert prior == pytest.approx(labels[label] / 500)
        assert likelihood == pytest.approx((counts[label, word] + 1) / (6 * labels[label] + 8))


def test_pagerank(run, save):
    draw = random.Random(0)
    edges = [(draw.randrange(70), draw.randrange(10, 80)) for _ in range(600)]
    matrix = np.zeros((80, 80))
    np.add.at(matrix, tuple(zip(*edges, strict=True)), 1)
    ranks = np.ones(80)
    for _ in range(10):
        ranks = 0.15 + 0.85 * ranks @ (matrix / matrix.sum(1, keepdims=True).clip(1))
    assert dict(run("pagerank", graph(save, edges))) == pytest.approx(dict(enumerate(ranks)))


def test_components(run, save):
    draw = random.Random(0)
    edges = [(draw.randrange(500), draw.randrange(500)) for _ in range(300)]
    sets = {node: {node} for edge in edges for node in edge}
    for one, other in edges:
        sets |= dict.fromkeys(both := sets[one] | sets[other], both)
    assert dict(run("components", graph(save, edges))) == {n: min(s) for n, s in sets.items()}


def test_pi(run):
    ((estimate, low, high),) = run("pi", "--within", 0.002, "--confidence", 0.9999)
    assert 0.998 * estimate <= low < math.pi < high <= 1.002 * estimate
