"""What Tocsin raises when the fault lies in what it was given."""


class InputError(ValueError):
    """A file, model, site or setting cannot be used. The message is one line: `name: cause`."""


class InputWarning(UserWarning):
    """An input was read, but part of it was skipped or looks suspect."""


class ColumnsWarning(InputWarning):
    """Tables were joined without the columns that only some of them have."""
