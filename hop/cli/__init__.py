"""The `hop` command."""

import gc
import os
import sys

from hop.views.escaping import printable
from spill.errors import HopError

INTERRUPTED = 130


def main() -> None:
    gc.disable()  # until the imports are done: they make no garbage worth the time
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # idle, they would spin beside the workers
    try:
        _run()
    except HopError as error:
        print("hop:", printable(str(error), keep="\n"), file=sys.stderr)
        sys.exit(getattr(error, "exit_code", 1))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
    finally:
        gc.freeze()  # or Python would search all that was imported for garbage as it exits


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
