"""The rows of the breadth table: each feature through an interface, with the peers' programs."""

import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from experiments.breadth import inputs
from experiments.breadth.inputs import Input
from experiments.measure import WORKERS, Command, hop, program


@dataclass(frozen=True)
class Case:
    inputs: Sequence[Input]
    commands: Callable[..., Mapping[str, Command]]
    """From a folder and the inputs. Each prints CSV, or writes parts under its own name there."""
    scale: float = 1
    """Of the inputs' usual sizes."""
    cold: bool = False
    ordered: bool = False
    """Whether the order of written rows is part of the answer."""
    tolerance: float = 1e-9


def _words(source: Input, *options: str, **how: float) -> Case:
    def commands(_out: Path, path: Path) -> dict[str, Command]:
        peers = {peer: program(f"{peer.lower()}_words", path, *options) for peer in _SQL_PEERS}
        return {"HOP": hop("words", path, *options)} | peers

    return Case([source], commands, **how)


def _sort(source: Input, *options: str) -> Case:
    def commands(out: Path, path: Path) -> dict[str, Command]:
        return {
            "HOP": hop("sort", path, "-o", out / "HOP", *options),
            "Polars": program("polars_sort", path, out / "Polars", *options),
        }

    return Case([source], commands, ordered=True)


_SQL_PEERS = ("DuckDB", "Polars")


def _query(
    text: str,
    *sources: Input,
    plan: str | None = None,
    writes: str | None = None,
    peers: Sequence[str] = _SQL_PEERS,
    **how: float,
) -> Case:
    """HOP runs the query too, or else the `plan` of that name. `writes` is a format."""

    def commands(out: Path, *paths: Path) -> dict[str, Command]:
        query = text.format(*(f"'{p}/*{p.suffix}'" if p.is_dir() else f"'{p}'" for p in paths))
        output = ["-o", out / "HOP", "--format", writes] if writes else []
        ours = ["run", _PLANS, plan, *paths] if plan else ["sql", query]
        return {"HOP": hop(*ours, *output)} | {
            peer: program(
                f"{peer.lower()}_sql", query, *[out / peer / f"part.{writes}"] * bool(writes)
            )
            for peer in peers
        }

    return Case(sources, commands, **how)


def _functions(name: str, source: Input, scale: float = 0.2) -> Case:
    def commands(_out: Path, path: Path) -> dict[str, Command]:
        return {who: program("functions", who, name, path) for who in ("HOP", "Python")}

    return Case([source], commands, scale)


def _streaming(source: Input, mapper: str, reducer: str, *options: str, scale: float = 0.1) -> Case:
    """Beside the same programs around GNU sort."""

    def commands(out: Path, path: Path) -> dict[str, Command]:
        steps = "-mapper", mapper, "-reducer", reducer, *options
        read = (
            'cat "$1"/*' if path.is_dir() else 'zcat "$1"' if path.suffix == ".gz" else 'cat "$1"'
        )
        sort = f"LC_ALL=C sort -S 2G --parallel={WORKERS}"
        pipeline = f'mkdir "$2" && {read} | {mapper} | {sort} | {reducer} > "$2/part-0"'
        return {
            "HOP": hop("streaming", "-input", path, "-output", out / "HOP", *steps),
            "Shell": ["sh", "-c", pipeline, "sh", path, out / "Shell"],
        }

    return Case([source], commands, scale)


_EACH_WORD = r"""awk '{ for (i = 1; i <= NF; i++) print $i "\t1" }'"""
_ONE_KEY = r"""awk '{ for (i = 1; i <= NF; i++) print "all\t" length($i) }'"""
_BY_FIRST_WORD = r"""awk '{ print $1 "\t" $0 }'"""
_ADD = r"""awk -F '\t' '$1 != key { if (NR > 1) print key "\t" n; key = $1; n = 0 } { n += $2 }
    END { if (NR) print key "\t" n }'"""
_COMBINED = "-inputformat", "CombineTextInputFormat", "-D", "stream.map.input.ignoreKey=true"
_SCRIPTS = [shlex.join(map(str, program(f"streaming_{each}"))) for each in ("mapper", "reducer")]
_PLANS = program("hop_plans")[-1]
_BY_COUNTRY = "SELECT country, count(*) AS n, avg(price) AS price FROM {} GROUP BY country"

COMMAND_LINE = {
    "words": _words(inputs.text),
    "words, cold cache": _words(inputs.text, cold=True),
    "words, long lines": _words(inputs.long_lines),
    "words, not Latin": _words(inputs.not_latin),
    "words, not Latin, lower case": _words(inputs.not_latin, "--lower"),
    "words, by a pattern": _words(inputs.text, "--pattern", "[a-z]+", scale=0.4),
    "words, all distinct": _words(inputs.distinct_words),
    "words, small files": _words(inputs.text_files),
    "words, gzip": _words(inputs.text_gzip),
    "sort": _sort(inputs.text),
    "sort, reversed": _sort(inputs.text, "--reverse"),
    "sort, long lines": _sort(inputs.long_lines),
    "sort, not Latin": _sort(inputs.not_latin),
}

SQL = {
    "few groups": _query(_BY_COUNTRY, inputs.csv),
    "few groups, cold cache": _query(_BY_COUNTRY, inputs.csv, cold=True),
    "few groups, gzip": _query(_BY_COUNTRY, inputs.csv_gzip),
    "few groups, small CSV files": _query(_BY_COUNTRY, inputs.csv_files),
    "few groups, Parquet": _query(_BY_COUNTRY, inputs.parquet),
    "few groups, small Parquet files": _query(_BY_COUNTRY, inputs.parquet_files),
    "line breaks in cells": _query(
        "SELECT country, sum(length(review)) AS n FROM {} GROUP BY country", inputs.quoted_csv
    ),
    "wide table, two columns": _query(
        "SELECT c7, sum(c444) AS n FROM {} GROUP BY c7", inputs.wide_csv
    ),
    "wide table, to Parquet": _query("SELECT * FROM {}", inputs.wide_csv, writes="parquet"),
    "JSON lines": _query(
        "SELECT quantity, avg(price) AS price FROM {} GROUP BY quantity", inputs.jsonl
    ),
    "JSON lines, nested": _query(
        "SELECT t.place.city AS city, count(*) AS n FROM {} t GROUP BY 1", inputs.jsonl
    ),
    "string keys": _query(
        "SELECT buyer, sum(quantity) AS n FROM {} GROUP BY buyer ORDER BY n DESC, buyer LIMIT 20",
        inputs.csv,
    ),
    "two keys, not Latin": _query(
        "SELECT city, country, max(price) AS most FROM {} GROUP BY city, country "
        "ORDER BY most DESC, city, country LIMIT 20",
        inputs.csv,
    ),
    "all keys distinct": _query(
        "SELECT id, sum(price) AS price FROM {} GROUP BY id ORDER BY price DESC, id LIMIT 20",
        inputs.csv,
    ),
    "one hot key, median": _query(
        "SELECT shop, median(price) AS price, count(*) AS n FROM {} GROUP BY shop "
        "ORDER BY n DESC, shop LIMIT 20",
        inputs.csv,
    ),
    "count distinct": _query(
        "SELECT country, count(DISTINCT buyer) AS buyers FROM {} GROUP BY country", inputs.csv
    ),
    "times": _query(
        'SELECT extract(month FROM "at") AS month, stddev(price) AS spread FROM {} GROUP BY 1',
        inputs.csv,
    ),
    "text functions": _query(
        "SELECT upper(left(city, 1)) AS initial, count(*) AS n FROM {} "
        "WHERE buyer LIKE '%1%' GROUP BY 1",
        inputs.csv,
    ),
    "top rows": _query(
        "SELECT id, buyer, price FROM {} ORDER BY price DESC, id LIMIT 20", inputs.csv
    ),
    "filter, to CSV": _query("SELECT * FROM {} WHERE quantity > 10", inputs.csv, writes="csv"),
    "sort, to Parquet": _query(
        "SELECT * FROM {} ORDER BY country, id", inputs.parquet, writes="parquet", ordered=True
    ),
    "join with a small table": _query(
        "SELECT brand, sum(price) AS price FROM {} a JOIN {} b USING (product) GROUP BY brand",
        inputs.csv,
        inputs.products,
    ),
    "join of large tables": _query(
        "SELECT country, carrier, avg(days) AS days FROM {} a JOIN {} b USING (id) "
        "GROUP BY country, carrier",
        inputs.csv,
        inputs.deliveries,
    ),
}

PYTHON = {
    "map_reduce, string keys": _functions("words", inputs.text),
    "map_reduce, tuple keys": _functions("pairs", inputs.text, scale=0.04),
    "map_reduce, one hot key": _functions("hot_key", inputs.text),
    "map_reduce, all keys distinct": _functions("words", inputs.distinct_words),
    "map_reduce, tuple values": _functions("means", inputs.csv),
    "map_reduce, secondary sort": _functions("sessions", inputs.csv),
    "map, on rows": _functions("map", inputs.csv),
    "flat_map, on lines": _functions("flat_map", inputs.text),
    "database": _functions("database", inputs.sqlite),
    "map_batches": _query(
        "SELECT country, sum(price * quantity) AS paid FROM {} GROUP BY country",
        inputs.csv,
        plan="batches",
    ),
    "own aggregate": _query(
        "SELECT country, exp(avg(ln(price))) AS price FROM {} GROUP BY country",
        inputs.csv,
        plan="own_aggregate",
    ),
    "sketches": _query(
        "SELECT approx_count_distinct(buyer) AS buyers, approx_quantile(price, 0.5) AS price "
        "FROM {}",
        inputs.csv,
        plan="sketches",
        peers=["DuckDB"],
        tolerance=0.3,  # DuckDB's distinct count is that rough
    ),
    "union": _query(
        "SELECT country, count(*) AS n FROM "
        "(SELECT country FROM {} UNION ALL SELECT country FROM {}) t GROUP BY country",
        inputs.csv,
        inputs.parquet,
        plan="union",
    ),
    "anti join": _query(
        "SELECT country, count(*) AS n FROM {} a ANTI JOIN {} b USING (id) GROUP BY country",
        inputs.csv,
        inputs.deliveries,
        plan="anti_join",
    ),
    "two jobs": _query(
        "SELECT n, count(*) AS buyers FROM "
        "(SELECT buyer, count(*) AS n FROM {} GROUP BY buyer) t GROUP BY n",
        inputs.csv,
        plan="two_jobs",
    ),
}

HADOOP = {
    "awk word count": _streaming(inputs.text, _EACH_WORD, _ADD),
    "with a combiner": _streaming(inputs.text, _EACH_WORD, _ADD, "-combiner", _ADD),
    "Python scripts": _streaming(inputs.text, *_SCRIPTS),
    "not Latin": _streaming(inputs.not_latin, _EACH_WORD, _ADD),
    "gzip": _streaming(inputs.text_gzip, _EACH_WORD, _ADD),
    "small files": _streaming(inputs.text_files, _EACH_WORD, _ADD, scale=0.04),
    "small files, combined": _streaming(
        inputs.text_files, _EACH_WORD, _ADD, *_COMBINED, scale=0.04
    ),
    "one hot key": _streaming(inputs.text, _ONE_KEY, _ADD),
    "all keys distinct": _streaming(inputs.distinct_words, _EACH_WORD, _ADD, scale=0.2),
    "long lines": _streaming(inputs.long_lines, _BY_FIRST_WORD, "cat"),
}

INTERFACES = {
    "Command line": COMMAND_LINE,
    "SQL": SQL,
    "Python": PYTHON,
    "Hadoop Streaming": HADOOP,
}
