"""The one exception that users are meant to see."""


class InputError(ValueError):
    """Bad input, with a message that names the cause and the remedy."""
