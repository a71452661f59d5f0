"""Jobs of Python functions, run by HOP or by a loop over a dict in one process.

At these sizes that loop has ended before Spark has started. Each job prints its 20 largest values.
"""

import csv
import gc
import heapq
import os
import sqlite3
import sys
from collections import Counter, defaultdict
from itertools import pairwise

engine, name, path = sys.argv[1:]
COLUMNS = {"id": int, "buyer": str, "country": str, "quantity": int, "price": float}


def each_word(line):
    for word in line.split():
        yield word, 1


def each_pair(line):
    for pair in pairwise(line.split()):
        yield pair, 1


def under_one_key(line):
    for word in line.split():
        yield "all", word


def by_buyer(sale):
    yield sale["buyer"], (sale["price"], sale["quantity"])


def by_buyer_in_order(sale):
    yield (sale["buyer"], sale["id"]), sale["price"]


def add(key, counts):
    yield key, sum(counts)


def add_pair(pair, counts):
    yield " ".join(pair), sum(counts)


def count_letters(key, words):
    yield key, sum(map(len, words))


def add_paid(buyer, sales):
    yield buyer, round(sum(price * quantity for price, quantity in sales), 2)


def count_rises(buyer, sales):
    yield buyer, sum(later > earlier for (_, earlier), (_, later) in pairwise(sales))


def first(key):
    return key[0]


def label(sale):
    return f"{sale['country']} {'dear' if sale['price'] * sale['quantity'] > 500 else 'cheap'}"


def initials(line):
    return [word[:2] for word in line.split()]


def in_hop():
    import hop

    def counts(plan):
        return plan.group_by(key="value").agg(value=hop.count())

    lines, sales = hop.read_text(path), hop.read_csv(path).select(*COLUMNS)
    plans = {
        "words": lambda: lines.map_reduce(each_word, add, add),
        "pairs": lambda: lines.map_reduce(each_pair, add_pair, add),
        "hot_key": lambda: lines.map_reduce(under_one_key, count_letters),
        "means": lambda: sales.map_reduce(by_buyer, add_paid),
        "sessions": lambda: sales.map_reduce(by_buyer_in_order, count_rises, group_by=first),
        "map": lambda: counts(sales.map(label)),
        "flat_map": lambda: counts(lines.flat_map(initials)),
        "database": lambda: (
            hop.read_database("sales", f"sqlite:///{path}", partition_column="id")
            .group_by(key="country")
            .agg(value=hop.sum("quantity"))
        ),
    }
    return plans[name]().top(20, by="value").run(workers=int(os.environ["WORKERS"])).rows()


def in_one_process():
    gc.disable()  # it would only walk the growing dict again and again

    def lines():
        with open(path, encoding="utf-8") as file:
            yield from file

    def sales():
        rows = csv.reader(lines())
        header = next(rows)
        columns = [(name, kind, header.index(name)) for name, kind in COLUMNS.items()]
        return ({name: kind(row[at]) for name, kind, at in columns} for row in rows)

    def map_reduce(records, mapper, reducer):
        groups = defaultdict(list)
        for record in records:
            for key, value in mapper(record):
                groups[key].append(value)
        return (pair for key, values in groups.items() for pair in reducer(key, values))

    def sessions():
        def grouped(sale):
            return ((first(key), (key, value)) for key, value in by_buyer_in_order(sale))

        return map_reduce(sales(), grouped, lambda buyer, pairs: count_rises(buyer, sorted(pairs)))

    jobs = {
        "words": lambda: map_reduce(lines(), each_word, add),
        "pairs": lambda: map_reduce(lines(), each_pair, add_pair),
        "hot_key": lambda: map_reduce(lines(), under_one_key, count_letters),
        "means": lambda: map_reduce(sales(), by_buyer, add_paid),
        "sessions": sessions,
        "map": lambda: Counter(map(label, sales())).items(),
        "flat_map": lambda: Counter(each for line in lines() for each in initials(line)).items(),
        "database": lambda: sqlite3.connect(path).execute(
            "SELECT country, sum(quantity) FROM sales GROUP BY country"
        ),
    }
    return heapq.nsmallest(20, jobs[name](), key=lambda pair: (-pair[1], pair[0]))


rows = in_hop() if engine == "HOP" else in_one_process()
csv.writer(sys.stdout).writerows([("key", "value"), *rows])
