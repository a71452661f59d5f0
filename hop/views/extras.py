"""The libraries that only some views need."""

from importlib.util import find_spec

from spill.errors import HopError


def check_extra(extra: str, purpose: str, *modules: str) -> None:
    """Without importing them, which takes time."""
    if missing := [module for module in modules if find_spec(module) is None]:
        raise HopError(
            f"{purpose} needs {' and '.join(missing)}. Install HOP's `{extra}` extra: "
            f'pip install ".[{extra}]" in its folder'
        )
