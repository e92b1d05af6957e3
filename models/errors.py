"""The one error that is shown to a person without a traceback."""


class UserError(Exception):
    """Something that the user can put right. The message names the cause and the remedy."""
