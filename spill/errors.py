"""The base of every error that HOP raises."""


class HopError(Exception):
    """Something a user can mend. The message names the place and the cure."""
