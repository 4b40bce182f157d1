"""The exceptions raised for invalid input."""


class InputError(ValueError):
    """An input is invalid. The message is one line that names the input and the cause."""


class MaskPolarityError(InputError):
    """A mask leaves too few usable pixels, so its black and white may be swapped."""
