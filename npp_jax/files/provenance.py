"""Provenance records, which tell an unedited result from any other file.

A record holds the version, a digest of the request, and a digest of the file that carries it.
"""

import contextlib
import hashlib
import mmap
import os
import re
from pathlib import Path

from npp_jax.errors import InputError
from npp_jax.files.containers import RECORD_INSERTERS
from npp_jax.runtime.atomic_write import make_write_error, write_atomically
from npp_jax.version import VERSION

DIGEST_LENGTH = 32  # Hexadecimal digits of SHA-256.
_RECORD_PATTERN = re.compile(
    rb"npp_jax version=([\w.+]+) request=([0-9a-f]{32}) content=([0-9a-f]{32})"
)


def compute_digest(*parts: bytes | memoryview | mmap.mmap) -> str:
    """Return the digest of the concatenated `parts`."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()[:DIGEST_LENGTH]


def write_result(path: Path, content: bytes, request_digest: str, overwrite: bool) -> None:
    """Write `content` with a provenance record: inside it or, failing that, in a sidecar file.

    Raises:
        InputError: `path` cannot be written, or `check_replaceable` refuses it.
    """
    check_replaceable(path, overwrite)  # Again, since a file may have appeared during the work.
    if path.suffix.lower() not in RECORD_INSERTERS:
        # The old record stays, so the file is recognized even if the run dies between the writes.
        previous = _read_record(path)
        records = [previous[0]] if previous else []
        records.append(_format_record(request_digest, compute_digest(content)).encode())
        write_atomically(_get_sidecar_path(path), b"\n".join([*dict.fromkeys(records), b""]))
    write_atomically(path, embed_record(content, path.suffix.lower(), request_digest))


def embed_record(content: bytes, suffix: str, request_digest: str) -> bytes:
    """Return `content` with a provenance record, if the format of lowercase `suffix` holds one."""
    if (insert_record := RECORD_INSERTERS.get(suffix)) is None:
        return content
    placeholder = _format_record(request_digest, "0" * DIGEST_LENGTH)
    draft = insert_record(content, placeholder)
    record_end = draft.rindex(placeholder.encode()) + len(placeholder)
    content_digest = _digest_around_record(suffix, draft, record_end)
    return insert_record(content, _format_record(request_digest, content_digest))


def remove_result(path: Path, request_digest: str, overwrite: bool) -> None:
    """Delete any earlier result at `path`, and record that `request_digest` gives no such file.

    Raises:
        InputError: `path` cannot be written, or `check_replaceable` refuses it.
    """
    check_replaceable(path, overwrite)
    try:
        Path(os.path.realpath(path)).unlink(missing_ok=True)
    except OSError as error:
        raise make_write_error(path, error.strerror) from error
    write_atomically(_get_sidecar_path(path), _format_absence_record(request_digest))


def check_replaceable(path: Path, overwrite: bool) -> None:
    """Raise `InputError` unless `path` is missing, empty or an unedited result, or `overwrite`."""
    if not overwrite and path.is_file() and path.stat().st_size and not _read_record(path):
        raise InputError(
            f"{path}: the file exists and is not an unedited result of this program; "
            "choose another path, or add --overwrite to replace it"
        )


def is_current_result(path: Path, request_digest: str) -> bool:
    """Return whether this version wrote `path` for `request_digest`, and it is unedited.

    A missing file is current if `remove_result` recorded its absence for `request_digest`.
    """
    if not path.exists():
        with contextlib.suppress(OSError):
            return _get_sidecar_path(path).read_bytes() == _format_absence_record(request_digest)
    record = _read_record(path)
    return record is not None and record.group(1, 2) == (VERSION.encode(), request_digest.encode())


def _format_record(request_digest: str, content_digest: str) -> str:
    return f"npp_jax version={VERSION} request={request_digest} content={content_digest}"


def _format_absence_record(request_digest: str) -> bytes:
    return f"{_format_record(request_digest, 'none')}\n".encode()


def _get_sidecar_path(path: Path) -> Path:
    target = Path(os.path.realpath(path))
    return target.with_name(f".{target.name}.npp_jax")


def _digest_around_record(suffix: str, content: bytes | mmap.mmap, record_end: int) -> str:
    """Return the digest of `content` without the content digest that ends at `record_end`."""
    # A PNG chunk ends in a CRC, which depends on the content digest.
    resume_offset = record_end + 4 * (suffix == ".png")
    with memoryview(content) as view:
        return compute_digest(view[: record_end - DIGEST_LENGTH], view[resume_offset:])


def _read_record(path: Path) -> re.Match[bytes] | None:
    """Return the record whose content digest matches `path`, if there is one."""
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            if path.suffix.lower() not in RECORD_INSERTERS:
                digest = compute_digest(data).encode()
                records = _RECORD_PATTERN.finditer(_get_sidecar_path(path).read_bytes())
                return next((each for each in reversed([*records]) if each[3] == digest), None)
            start = data.rfind(b"npp_jax version=")
            record = _RECORD_PATTERN.match(data[start : start + 200])
            if record and record[3].decode() == _digest_around_record(
                path.suffix.lower(), data, start + record.end()
            ):
                return record
    except (OSError, ValueError):  # The file is missing, unreadable or empty.
        pass
    return None
