"""Exceptions as HTTP statuses and messages for the user."""

import logging

from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from npp_jax.errors import InputError, MaskPolarityError
from npp_jax.files.documents.manifest import StorageError
from npp_jax.files.documents.store import ConflictError, MissingDocumentError, WriteError

_STATUSES = (
    (MissingDocumentError, 404),
    (ConflictError, 409),
    (WriteError, 507),
    (StorageError, 422),
    (InputError, 400),
)
_MAX_FIELD_LENGTH = 100


def describe_error(error: Exception) -> tuple[int, str]:
    """Return the status and the message of `error`, and log it if it is unexpected."""
    status, message = _classify_error(error)
    is_lowercase_word = message.partition(" ")[0].isalpha()  # Not a file or field name.
    return status, message[0].upper() + message[1:] if is_lowercase_word else message


def _classify_error(error: Exception) -> tuple[int, str]:
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"][1:]))[:_MAX_FIELD_LENGTH] or "body"
        return 422, f"the request is invalid: {field}: {first['msg'][: 2 * _MAX_FIELD_LENGTH]}"
    if isinstance(error, MaskPolarityError):
        return 400, f"too little of the photo is left to work from; change the selection ({error})"
    for error_type, status in _STATUSES:
        if isinstance(error, error_type):
            return status, str(error)
    if isinstance(error, MemoryError):
        return 507, "there is not enough memory for this; earlier work is unchanged"
    logging.getLogger(__name__).error("unexpected error", exc_info=error)
    return 500, (
        f"an unexpected {type(error).__name__} occurred; earlier work is unchanged, "
        "and the terminal has the details"
    )
