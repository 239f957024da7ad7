"""The exceptions that Stepwell raises on purpose."""


class Error(Exception):
    """Base of everything that Stepwell raises on purpose."""


class ModelError(Error):
    """A model, an IR file or an artifact cannot be read or compiled."""


class InputError(Error):
    """The arguments of a call do not fit the model."""


class RunError(Error):
    """A compiled model stopped, for example on an index that is out of range."""


class InternalError(Error):
    """Stepwell is at fault, not the model."""
