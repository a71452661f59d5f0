"""The sender's and the receiver's state machines, and sorted runs."""

import random
from dataclasses import replace

import polars as pl
import pytest

from spill import line_runs
from spill.frame_runs import FrameRuns
from spill.ledger import Ledger
from spill.line_runs import LineRuns
from spill.merge_tree import MergeTree
from spill.names import Attempt, SpillName, Task
from spill.native import load_kernel
from spill.order import SORT_KERNEL, Order
from spill.outbox import FIRST_RESEND, MERGE_AT, Outbox
from spill.store import Store

ATTEMPT = Attempt(job=0, epoch=0, task=Task(0), number=0)


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path, budget=1000)


def name(sequence, attempt=ATTEMPT):
    return SpillName(attempt, sequence, sequence, partition=0)


def contents(files):
    return b"".join(block.read() for file in files for block in file)


def test_the_store_overflows_to_disk_and_forgets(store, tmp_path):
    file = store.put([b"a" * 600, b"b" * 600, b"c" * 600])
    assert [path.stat().st_size for path in tmp_path.iterdir()] == [2 * (12 + 600)]
    assert contents([file]) == b"a" * 600 + b"b" * 600 + b"c" * 600
    del file
    assert store.put([b"d" * 1000])
    assert not list(tmp_path.iterdir())


def test_only_the_committed_attempt_counts_and_only_once(store):
    ledger, rival, stale = Ledger(epoch=0), replace(ATTEMPT, number=1), replace(ATTEMPT, epoch=1)
    for spill, data in [(name(1), b"b"), (name(0, rival), b"x"), (name(0), b"a"), (name(1), b"b")]:
        ledger.add(spill, store.put([data]))
    assert not ledger.wants(name(0, stale))
    assert contents(ledger.commit(ATTEMPT)[0]) == b"ab"
    assert not ledger.wants(name(0))
    assert not ledger.wants(name(1, rival))


def test_credit_holds_spills_back_and_the_backlog_is_merged(store):
    outbox = Outbox(credit=10, blocking=False)
    for sequence in range(2 + MERGE_AT):
        outbox.add(name(sequence), store.put([b"12345"]))
    assert [spill.first for spill, _file in outbox.take_sendable(now=0)] == [0, 1]
    outbox.merged(outbox.backlog(), store.put([b"merged"]))
    outbox.seal(ATTEMPT)
    assert (outbox.take_sendable(now=0), outbox.backlog()) == ([], [])
    for sequence in (0, 0, 1):
        outbox.acknowledge(name(sequence), credit=5)
    ((merged, _file),) = outbox.take_sendable(now=0)
    assert (merged.first, merged.last, outbox.take_delivered()) == (2, 1 + MERGE_AT, [])
    outbox.acknowledge(merged, credit=6)
    assert outbox.take_delivered() == [ATTEMPT]


def test_blocking_sends_one_spill_when_the_task_is_done(store):
    outbox = Outbox(credit=100, blocking=True)
    for sequence in range(3):
        outbox.add(name(sequence), store.put([b"x"]))
    assert not outbox.take_sendable(now=0)
    outbox.seal(ATTEMPT)
    outbox.merged(outbox.backlog(), store.put([b"xxx"]))
    assert [(spill.first, spill.last) for spill, _file in outbox.take_sendable(now=0)] == [(0, 2)]


@pytest.mark.parametrize("seed", range(30))
def test_a_lossy_network_delivers_each_byte_once(store, seed):
    draw, outbox, ledger = random.Random(seed), Outbox(credit=3, blocking=False), Ledger(epoch=0)
    unsent, in_flight, now = list(range(40)), [], 0.0
    while not outbox.take_delivered():
        now += draw.random() * FIRST_RESEND * (1 + now / 100)
        for sequence in [unsent.pop(0) for _ in unsent[: draw.randrange(6)]]:
            outbox.add(name(sequence), store.put([bytes([sequence])]))
        if not unsent:
            outbox.seal(ATTEMPT)
        in_flight += outbox.take_sendable(now) * draw.choice([0, 1, 1, 2])
        while backlog := outbox.backlog():
            outbox.merged(backlog, store.put([contents(file for _name, file in backlog)]))
        draw.shuffle(in_flight)
        for spill, file in [in_flight.pop() for _ in in_flight[::2]]:
            ledger.add(spill, file)
            if draw.random() < 0.8:
                outbox.acknowledge(spill, len(contents([file])))
    assert contents(ledger.commit(ATTEMPT)[0]) == bytes(range(40))


def awkward_strings(draw, count):
    stems = [b"", b"\0", b"\xff" * 7, b"same start " * 3, b"x" * 254, b"y" * 700]
    return [
        draw.choice(stems) + bytes(draw.choices(b"\0\ra\xff", k=draw.randrange(16)))
        for _ in range(count)
    ]


@pytest.mark.parametrize("kernel", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_frame_runs_merge_stably(store, monkeypatch, seed, kernel):
    monkeypatch.setattr(FrameRuns, "block_bytes", 2000)
    draw = random.Random(seed)
    keys = awkward_strings(draw, 3000) + [b"hot"] * 3000
    draw.shuffle(keys)
    rows = pl.DataFrame({"key": keys}).with_row_index()
    order = Order(lambda batch: batch[["key"]], kernel=load_kernel(SORT_KERNEL) if kernel else None)
    runs = FrameRuns(order, memory=64_000)
    tree = MergeTree(runs, store)
    for batch in rows.iter_slices(draw.randint(100, 900)):
        tree.add(store.put(runs.write([order.sort(batch)])))
    expected = sorted(rows.rows(), key=lambda row: row[1])
    assert pl.concat(tree.read(consume=False)).rows() == expected
    assert pl.concat(tree.read(consume=True)).rows() == expected


@pytest.mark.parametrize("seed", range(6))
def test_line_runs_merge(store, monkeypatch, seed):
    monkeypatch.setattr(line_runs, "BLOCK_BYTES", 300)
    monkeypatch.setattr(line_runs, "_TEXT_BYTES", 500)
    draw, runs, lines = random.Random(seed), replace(LineRuns.load(), fan_in=5), []
    splitters = sorted(awkward_strings(draw, 2))
    trees = [MergeTree(runs, store) for _ in range(3)]
    for _ in range(draw.randint(1, 40)):
        lines += (batch := awkward_strings(draw, draw.randrange(200)))
        for partition, run in runs.split([line + b"\n" for line in batch], splitters).items():
            trees[partition].add(store.put(run))
    texts = [text for tree in trees for text in tree.read(consume=True)]
    assert b"".join(text.data for text in texts) == b"".join(line + b"\n" for line in sorted(lines))
    assert sum(text.lines for text in texts) == len(lines)
