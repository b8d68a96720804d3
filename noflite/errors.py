"""Errors and warnings whose message says all that a user needs. The command line prints them without a traceback."""


class NofliteError(Exception):
    """The base class of noflite's own errors."""


class InputError(NofliteError, ValueError):
    """The data or the settings can't be used."""


class DataUnavailable(NofliteError):
    """A data set's file is missing or damaged."""


class WriteFailed(NofliteError, OSError):
    """A file couldn't be written, as when its disk is full or its folder is read-only."""


class Diverged(NofliteError):
    """Training reached a loss or a weight that isn't finite."""


class Unsupported(NofliteError, NotImplementedError):
    """The model or the distribution can't give what was asked of it."""


class WildValueWarning(UserWarning):
    """An outcome or a covariate has a few values far beyond all its others, which may be mistakes."""
