"""With no arguments, watch an engine's workers. With a window's length, be a job for `hop run`."""

import json
import sys

from monitor.jobs import alerts, machine

if sys.argv[1:]:
    job = machine(sys.argv[1])
else:
    for alert in alerts():
        print(json.dumps(alert), flush=True)
