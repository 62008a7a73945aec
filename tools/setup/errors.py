"""The error that set-up reports without a traceback."""

from kubewright.model.errors import KubewrightError


class SetupError(KubewrightError):
    """Something that the user can act on. The message says what. Steps and hooks can meet one too."""
