"""Inputs, and plain single-process answers to compare the engine with."""

import time
from collections import Counter

import hop


def zipf_text(random, words, vocabulary=2000):
    """Lines of words of many lengths, a few of them common."""
    names = [f"{'é' * (n % 3)}{'w' * (n % 17)}{n}" for n in range(vocabulary)]
    drawn = random.choices(names, [1 / (rank + 1) for rank in range(vocabulary)], k=words)
    return "".join(word + random.choice("     \t\n") for word in drawn)


def lines_of(data):
    lines = data.replace(b"\r\n", b"\n").decode(errors="backslashreplace").split("\n")
    return lines if lines[-1] else lines[:-1]


def count_words(text):
    return Counter(word.decode() for word in text.encode().split())


def top(counts, k):
    return sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))[:k]


def word_counts(plan, **options):
    return plan.words(**options).group_by("word").agg(count=hop.count())


def column(plan, **settings):
    return [value for (value,) in plan.run(**settings).rows()]


def read_parts(folder):
    return b"".join(part.read_bytes() for part in sorted(folder.glob("part-*")))


def eventually(condition, seconds=30):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
