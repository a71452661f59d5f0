import dataclasses
import datetime as dt
import enum
import itertools
import math
import os
import random
from collections import namedtuple
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import hop
from hop.keys import encode_key, encode_keys

Point = namedtuple("Point", "x y")


def pairs(*given, repeats=1):
    """A plan whose mapper emits these pairs, each from a task of its own."""
    numbers = hop.from_items(list(range(len(given))) * repeats)
    return lambda reducer, **how: numbers.map_reduce(lambda n: [given[n]], reducer, **how)


def size(key, values):
    yield key, sum(1 for _ in values)


def add(key, values):
    yield key, sum(values)


@pytest.mark.usefixtures("any_pool")
@pytest.mark.parametrize("task_rows", [1, 3, None])
class TestKeysAndValues:
    def test_mixed_keys_make_one_group_each(self, task_rows):
        keys = [None, "a", "", b"a", ("a", None), ("a", (1, "b")), 7, dt.date(2020, 1, 2), "\ud800"]
        rows = pairs(*((key, 1) for key in keys), repeats=3)(size).run(task_rows=task_rows).rows()
        assert len(rows) == len(keys)
        assert dict(rows) == dict.fromkeys(keys, 3)

    def test_equal_numbers_are_one_key(self, task_rows):
        keys = [1, 1.0, True, np.int8(1), 0.0, -0.0, float("nan"), float("nan"), np.nan]
        rows = pairs(*((key, 1) for key in keys))(size).run(task_rows=task_rows, reducers=3).rows()
        assert sorted((n, "nan" if math.isnan(key) else key) for key, n in rows) == [
            (2, 0),
            (3, "nan"),
            (4, 1),
        ]

    def test_values_arrive_as_what_they_were(self, task_rows):
        @dataclasses.dataclass
        class Local:
            n: int

        values = [(1, [2]), {3}, 2**80, 1, 1.0, True, None, "", b"", [1], [1.5], [], Local(4)]
        values += [dt.date(2020, 1, 2), Point(1, 2), {"a": 1}, bytearray(b"x"), Decimal("0.10")]
        plan = pairs(*(("key", value) for value in values))(lambda k, vs: [(k, tuple(vs))])
        ((_key, arrived),) = plan.run(task_rows=task_rows).rows()
        assert [(type(value), value) for value in arrived] == [(type(v), v) for v in values]

    def test_values_are_never_compared(self, task_rows):
        plan = pairs(("k", np.arange(3)), ("k", np.ones(3)), repeats=2)(add, combiner=add)
        assert plan.run(task_rows=task_rows).rows()[0][1].tolist() == [2, 4, 6]

    def test_sums_do_not_wrap(self, task_rows):
        plan = pairs(("k", 2**62), repeats=8)(add, combiner=add)
        assert plan.run(task_rows=task_rows).rows() == [("k", 2**65)]

    def test_reused_and_mutated_values(self, task_rows):
        def mapper(n):
            box = [0]
            for box[0] in (n, n + 100):
                yield "k", box

        def reducer(key, boxes):
            yield key, sum(box.pop() for box in boxes)

        plan = hop.from_items(range(10)).map_reduce(mapper, reducer)
        *_, last = plan.snapshots(every="10%", task_rows=task_rows)
        assert last.rows() == [("k", 2 * 45 + 1000)]

    def test_secondary_sort(self, task_rows):
        readings = [(city, hour) for city in ("Oslo", "Lima", None) for hour in range(12)]
        random.Random(0).shuffle(readings)
        plan = hop.from_items(readings).map_reduce(
            lambda reading: [(reading, reading[1] * 10)],
            lambda city, in_order: [(city, list(in_order))],
            group_by=lambda key: key[0],
            sort_by=lambda key: -key[1],
        )
        assert dict(plan.run(task_rows=task_rows, reducers=2).rows()) == {
            city: [((city, hour), hour * 10) for hour in range(11, -1, -1)]
            for city in ("Oslo", "Lima", None)
        }


def test_a_whole_number_picks_the_reducer(tmp_path):
    plan = hop.from_items(range(9)).map_reduce(
        lambda n: [(n, n)], add, partition_by=lambda n: n // 3
    )
    plan.write(tmp_path / "out", "text", reducers=3)
    assert (tmp_path / "out/part-00001.txt").read_text() == "3\t3\n4\t4\n5\t5\n"


def test_partition_by_keeps_related_keys_together_and_in_order():
    totals = {}

    def relative(key, values):  # each letter's total sorts before its pairs
        if key[1] is None:
            totals[key[0]] = sum(values)
        else:
            yield key, sum(values) / totals[key[0]]

    plan = hop.from_items(["ax", "ay", "ay", "ay", "bz"]).map_reduce(
        lambda s: [((s[0], s[1]), 1), ((s[0], None), 1)], relative, partition_by=lambda key: key[0]
    )
    shares = {("a", "x"): 0.25, ("a", "y"): 0.75, ("b", "z"): 1}
    assert dict(plan.run(reducers=4, task_rows=1).rows()) == shares


@pytest.mark.parametrize("taken", [1, None])
def test_a_hot_key_arrives_as_an_iterator(taken):
    def mapper(n):
        yield from itertools.repeat(("hot", 1), 20_000)
        yield from (("a", 1), ("z", 1))

    def reducer(key, values):
        assert iter(values) is values
        yield key, sum(itertools.islice(values, taken))

    rows = hop.from_items(range(80)).map_reduce(mapper, reducer).run(task_rows=1, reducers=1).rows()
    assert rows == [(key, taken or n) for key, n in (("a", 80), ("hot", 1_600_000), ("z", 80))]


def test_a_combiner_shrinks_the_shuffle():
    plan = hop.from_items(range(20_000))
    shuffled = [
        plan.map_reduce(lambda n: [(n % 3, n)], add, combiner).run(task_rows=5000).counters
        for combiner in (add, None)
    ]
    assert 10 * shuffled[0]["hop.shuffled_bytes"] < shuffled[1]["hop.shuffled_bytes"]


def test_counters_count_once_despite_snapshots():
    def mapper(n):
        hop.increment("odd", n % 2)
        yield n % 5, n

    def reducer(key, values):
        hop.increment("groups")
        yield key, sum(values)

    *_, last = hop.from_items(range(100)).map_reduce(mapper, reducer).snapshots(every="10%")
    assert (last.counters["odd"], last.counters["groups"]) == (50, 5)


def test_every_record_counts_once_with_random_keys():
    plan = hop.from_items(range(5000)).map_reduce(lambda _: [(os.urandom(1), 1)], add, add)
    assert sum(n for _key, n in plan.run().rows()) == 5000


def test_dataclasses_and_enums_as_keys():
    Colour = enum.Enum("Colour", "RED BLUE")

    @dataclasses.dataclass(frozen=True)
    class Tile:
        colour: Colour

    plan = hop.from_items(range(9)).map_reduce(lambda n: [(Tile(Colour(1 + n % 2)), 1)], add)
    assert dict(plan.run(task_rows=1).rows()) == {Tile(Colour.RED): 5, Tile(Colour.BLUE): 4}


def test_key_bytes_sort_as_python_does():
    draw = random.Random(0)
    numbers = [0, 1, -1, 0.5, math.inf, -math.inf, Fraction(1, 3), Decimal("0.1"), 0.1, 1e-300]
    numbers += [
        sign * (2**bits + n) for sign in (1, -1) for bits in (53, 64, 1100) for n in (0, 1, 2)
    ]
    texts = ["".join(draw.choices("\0\1aé\U0001f600", k=draw.randrange(4))) for _ in range(40)]
    tuples = [(draw.choice(texts), draw.choice(numbers))[: draw.randrange(3)] for _ in range(60)]
    for keys in (numbers, texts, tuples):
        for a, b in itertools.product(keys, repeat=2):
            assert (encode_key(a) < encode_key(b), encode_key(a) == encode_key(b)) == (
                a < b,
                a == b,
            )


@pytest.mark.parametrize(
    ("mapper", "message"),
    [
        (lambda n: [([n], 1)], "use a tuple for a list"),
        (lambda n: [n], r"must yield \(key, value\) pairs"),
        (lambda n: [(object(), 1)], "cannot be a key"),
    ],
)
def test_bad_pairs_name_the_cure(mapper, message):
    with pytest.raises(hop.HopError, match=message):
        hop.from_items([1]).map_reduce(mapper, add).run()


@pytest.mark.parametrize(
    "odd", [None, 0, -0.0, 2**53 + 1, -(10**400), float("nan"), float("inf"), "a\0", "\ud800", ()]
)
def test_keys_encode_alike_one_by_one_and_by_columns(odd):
    draw = random.Random(0)
    numbers = [draw.choice([n, -n, n / 7, n * 10**12]) for n in range(300)]
    texts = ["".join(draw.choices("aé😀 ", k=n % 20)) for n in range(300)]
    for items in (numbers, texts, [*numbers, odd], [*texts, odd]):
        for keys in (
            items,
            [(x, "k") for x in items],
            [((1, x), x, None) for x in items],
            [()] * 300,
        ):
            assert encode_keys(keys).to_list() == list(map(encode_key, keys))
