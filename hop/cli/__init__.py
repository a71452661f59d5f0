"""The `hop` command."""

import gc
import os
import sys

from hop.cli.terminal import printable
from spill.errors import HopError

INTERRUPTED = 130


def main() -> None:
    gc.disable()  # until the imports are done: they make no garbage worth the time
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle, they would spin beside the workers
    try:
        _run()
    except HopError as error:
        sys.exit("hop: " + printable(str(error), keep="\n"))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _run() -> None:
    import click

    from hop.cli.commands import app

    try:
        app(prog_name="hop", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        raise KeyboardInterrupt from None
