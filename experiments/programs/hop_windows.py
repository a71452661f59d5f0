"""As bytewax_windows.py, from standard input, and with a second argument through a function."""

import os
import sys

import hop

os.dup2(os.open(sys.argv[1], os.O_RDONLY), 0)
with hop.Session(workers=int(os.environ["WORKERS"])):
    events = hop.read_stream("-", "jsonl").window("10s", time="at", lateness="5s")
    if sys.argv[2:]:
        events = events.select("path").map(lambda path: path.lower(), schema={"path": str})
    table = events.group_by("path").agg(n=hop.count()).run().table
print(table.height, table["n"].sum())
