"""The package's exceptions. The native module raises them too."""


class Error(RuntimeError):
    """Anything that moe-gen cannot do. The message names the cause."""

    __module__ = "moegen"


class InputError(Error, ValueError):
    """A bad spec, argument or file."""

    __module__ = "moegen"
