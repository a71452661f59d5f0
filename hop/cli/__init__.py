"""The `hop` command."""

import gc
import sys

from hop.cli.terminal import printable
from spill.errors import HopError

INTERRUPTED = 130


def main() -> None:
    gc.set_threshold(100_000)  # imports make no garbage worth the time
    try:
        from hop.cli.commands import app

        app(prog_name="hop")
    except HopError as error:
        sys.exit("hop: " + printable(str(error), keep="\n"))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # or the exit walks every object that the imports made
