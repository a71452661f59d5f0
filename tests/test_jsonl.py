import json
import random

import polars as pl
import pytest
from reference import column

import hop


def lines(rows, **how):
    return "".join(json.dumps(row, **how) + "\n" for row in rows)


@pytest.mark.parametrize("page_size", [3, None])
@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_values(save, page_size, ensure_ascii):
    rows = [
        {"é": 'a "q"\n\\ 😀', "n": 1, "zip": "02", "ok": True, "tags": ["x"], "at": {"x": 1}},
        {"n": 2.5, "é": "", "zip": "2", "tags": [], "at": {"y": None, "x": 2}},
        {},
    ]
    text = lines(rows, ensure_ascii=ensure_ascii).replace("\n", "\r\n\n")
    assert hop.read_jsonl(save(text)).run(page_size=page_size).rows() == [
        ('a "q"\n\\ 😀', 1, "02", True, ["x"], {"x": 1, "y": None}),
        ("", 2.5, "2", None, [], {"x": 2, "y": None}),
        (None,) * 6,
    ]


@pytest.mark.parametrize(
    "late",
    [
        {"n": 1, "s": 'a": "b', "new": "\\"},
        {"n": 2.5e30, "s": "1"},
        {"n": -1, "s": "é", "list": [{"é2": 12}]},
    ],
)
def test_one_late_value_changes_a_nested_type(save, late):
    rows = [{"v": {"n": n, "s": f"text {n}"}} for n in range(20_000)]
    rows[15_000] = {"v": late}
    assert hop.read_jsonl(save(lines(rows, ensure_ascii=False))).run().table["v"][15_000] == late


class TestLateKeys:
    @pytest.fixture
    def table(self, save):
        rows = [{"a": 1, "b": {"x": 1}}] * 40_000
        rows[30_000] = {"late": 7, "a": 0.5, "b": {"y": "z"}}
        return hop.read_jsonl(save(lines(rows)))

    def test_when_named(self, table):
        assert table.agg(a=hop.sum("a"), late=hop.sum("late")).run().rows() == [(39_999.5, 7)]

    def test_when_every_column_is_wanted(self, table):
        assert table.filter(pl.col("a") < 1).run().rows() == [(0.5, {"x": None, "y": "z"}, 7)]

    def test_a_key_that_is_nowhere(self, table):
        with pytest.raises(hop.HopError, match="nope"):
            table.select("nope").run()


def test_agrees_with_pythons_parser_on_damaged_lines(save):
    draw = random.Random(0)
    whole = ', "s": "a\\n\\u00e9", "x": [1.5e-3, {"k": [], "t": true}, null], "o": {}, "z": -0}'
    candidates = []
    for n in range(3000):
        at = draw.randrange(len(whole) + 1)
        damaged = (
            whole[:at] + draw.choice(["", *'{}[]",:\\ 0e.-\t']) + whole[at + draw.randrange(3) :]
        )
        candidates.append(f'{{"n": {n} {damaged}')

    def is_json(line):
        try:
            return bool(json.loads(line))
        except ValueError:
            return False

    plan = hop.read_jsonl(save("\n".join(candidates)), on_error="skip").select("n")
    assert column(plan) == [n for n, line in enumerate(candidates) if is_json(line)]


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ('{"a": 1, "unused": tru}', "is not a JSON object"),
        ('{"a": 1', "is not a JSON object"),
        ('{"a": 1}{"a": 2}', "is not a JSON object"),
        ('[{"a": 1}]', "jq"),
        ('{"b": ' + "[" * 999 + "]" * 999 + "}", "levels deep"),
    ],
)
def test_a_broken_line_is_located(save, bad, message):
    with pytest.raises(hop.HopError, match=rf"input\.txt, line 2 .*{message}"):
        hop.read_jsonl(save(f'{{"a": 1}}\n{bad}\n')).agg(a=hop.sum("a")).run()


def test_a_json_document_is_told_from_json_lines(save):
    with pytest.raises(hop.HopError, match=r"line 1 .*Each line must be one"):
        hop.sql(f"SELECT a FROM '{save(json.dumps([{'a': 1}], indent=1), 'a.json')}'").run()


def test_numbers_in_quotes_are_text_and_the_error_says_so(save):
    path = save('{"x": "1.5"}\n{"x": "2"}\n', "t.jsonl")
    with pytest.raises(hop.HopError, match="its numbers are in quotes"):
        hop.read_jsonl(path).agg(x=hop.sum("x")).run()
    assert hop.read_jsonl(path, schema={"x": pl.Float64}).run().rows() == [(1.5,), (2.0,)]
