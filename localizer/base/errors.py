"""The error that users are meant to read."""


class InputError(ValueError):
    """A file, setting or option that cannot be used.

    The message is one line that says where, what and how to fix it. The command line prints it
    without a traceback and exits with 2.
    """
