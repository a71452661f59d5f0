"""A count by key in 10 s windows. Prints the windows' rows and the events counted."""

import json
import sys
from datetime import UTC, datetime, timedelta

import bytewax.operators as op
from bytewax.connectors.files import FileSource
from bytewax.dataflow import Dataflow
from bytewax.operators.windowing import EventClock, TumblingWindower, count_window
from bytewax.testing import TestingSink, run_main

flow, counts = Dataflow("windows"), []
lines = op.input("read", flow, FileSource(sys.argv[1], batch_size=10_000))
events = op.flat_map_batch("parse", lines, lambda batch: json.loads(f"[{','.join(batch)}]"))
clock = EventClock(lambda event: datetime.fromtimestamp(event["at"], UTC), timedelta(seconds=5))
windower = TumblingWindower(timedelta(seconds=10), datetime.fromtimestamp(0, UTC))
windows = count_window("count", events, clock, windower, lambda event: event["path"])
op.output("keep", windows.down, TestingSink(counts))
run_main(flow)
print(len(counts), sum(count for _key, (_window, count) in counts))
