"""A run with a dashboard, on a thread of its own, and plans that last as long as a test needs."""

import contextvars
import random
import re
import time
import urllib.error
import urllib.request
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import polars as pl
from reference import eventually

import hop

HOSTILE = [
    "</script><script>window.hacked=1</script>",
    '<img src=x onerror="window.hacked=1">',
    "[bold]x[/bold]",
    "\x1b]0;title\x07",
    r"$\frac{$ $title",
    "=1+1",
]
AS_SHOWN = [key.replace("\x1b", r"\x1b").replace("\x07", r"\x07") for key in HOSTILE]
ROWS = 60_000


def slowed(gate, table):
    """While the file `gate` exists its rows come ever more slowly, so a test cannot be late."""
    gate.touch()
    pauses = []

    def slowly(rows):
        pauses.append(0.02)
        time.sleep(sum(pauses) * gate.exists())
        return rows

    return hop.from_items(table).map_batches(slowly, schema=table.schema)


def gated(gate, keys="abc"):
    """A slowed count of keys, and its answer."""
    drawn = random.Random(0).choices(keys, k=ROWS)
    plan = slowed(gate, pl.DataFrame({"key": drawn})).group_by("key").agg(n=hop.count())
    return plan, Counter(drawn)


class Watched:
    def __init__(self, capsys, call, *arguments, **settings):
        self.future = ThreadPoolExecutor(1).submit(
            contextvars.copy_context().run, call, *arguments, ui=True, **settings
        )
        printed = []
        eventually(lambda: printed.append(capsys.readouterr().err) or "\n" in "".join(printed))
        self.link, self.origin, self.token = re.search(
            r"((http://127.0.0.1:\d+)/\?token=(\S+))", "".join(printed)
        ).groups()

    def ask(self, path="/", method="GET", token=None, **headers):
        url = f"{self.origin}{path}?token={self.token if token is None else token}"
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            return opener.open(urllib.request.Request(url, headers=headers, method=method))
        except urllib.error.HTTPError as refusal:
            return refusal

    def stop(self):
        self.ask("/stop", "POST").close()
        return self.future.result(30)
