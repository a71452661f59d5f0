"""What the commands that run a plan share.

Each opens its Session before it imports Polars, so that workers start while it does.
"""

import functools
import gc
from collections.abc import Callable
from typing import Any, cast

from hop.cli.options import OUTPUT, SETTINGS, STOPPING, STREAMING, Following, stop_rule
from hop.session import Session
from hop.settings import Options, stream_defaults

SHARED = [*OUTPUT, *STOPPING, *SETTINGS]


def in_session(function: Callable[..., None]) -> Callable[..., None]:
    """The function runs in a Session, and gets a Presenter in place of the shared options."""

    @functools.wraps(function)
    def callback(**given: Any) -> None:
        output, stopping, settings = (
            {str(option.name): given.pop(str(option.name)) for option in options}
            for options in (OUTPUT, STOPPING, SETTINGS)
        )
        if "follow" in given:
            given["following"] = Following(*(given.pop(str(each.name)) for each in STREAMING))
            if given["following"].follow:
                settings = dict(stream_defaults(cast(Options, settings)))
        with Session(**settings):
            from hop.cli.show import Presenter

            gc.freeze()
            gc.set_threshold(50_000)  # more imports are to come
            gc.enable()
            function(Presenter(**output, until=stop_rule(**stopping)), **given)

    return callback
