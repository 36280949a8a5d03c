"""The exceptions that the package raises. Each carries the command line's message."""


class Error(Exception):
    """The base of them all."""


class InputError(Error, ValueError):
    """A setting, an argument or the contents of a file cannot be used."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class EnvError(Error):
    """The environment could not be opened, or it failed.

    If it raised an exception in this interpreter, that is the `__cause__`.
    """


class DeviceError(Error):
    """A board or an emulator could not be reached, or it failed."""


class BudgetError(Error):
    """The policy cannot fit the flash, the RAM or the time that was allowed."""


class RefusedError(Error):
    """The gate found that the quantized policy does not perform like the original."""


class DivergedError(Error):
    """Training produced a number that is not finite."""
