"""The error that set-up reports without a traceback."""


class SetupError(Exception):
    """Something that the user can act on. The message says what."""
