"""Provenance records, in every container and in sidecar files."""

import io
import json

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from npp_jax.errors import InputError
from npp_jax.files import provenance
from npp_jax.files.images import formats
from npp_jax.files.images.decoded_image import DecodedImage
from npp_jax.files.images.encoding import encode_image
from npp_jax.files.provenance import check_replaceable, is_current_result, write_result

REQUEST, OTHER_REQUEST = "a" * 32, "b" * 32
PIXELS = np.random.default_rng(0).integers(0, 256, (21, 30, 3), np.uint8)
IMAGE_SUFFIXES = [".png", ".jpg", ".webp", ".tif"]
SUFFIXES = [*IMAGE_SUFFIXES, ".json", ".npp", ".csv"]


def encode_sample(suffix):
    if suffix in IMAGE_SUFFIXES:
        return encode_image(DecodedImage(PIXELS), formats.OUTPUT_FORMATS[suffix])[0]
    model = safetensors.numpy.save({"pixels": PIXELS}, {"npp_jax": "{}"})
    return {".json": b'{"score": 0.5}', ".npp": model, ".csv": b"name,score\r\na,1\r\n"}[suffix]


@pytest.mark.parametrize("suffix", IMAGE_SUFFIXES)
def test_record_does_not_change_the_decoded_image(tmp_path, suffix):
    write_result(path := tmp_path / f"a{suffix}", content := encode_sample(suffix), REQUEST, False)
    Image.open(path).verify()
    assert np.array_equal(Image.open(path), Image.open(io.BytesIO(content)))
    assert list(tmp_path.iterdir()) == [path]


def test_record_does_not_change_the_values_of_json_or_a_model(tmp_path):
    for suffix in (".json", ".npp"):
        write_result(tmp_path / f"a{suffix}", encode_sample(suffix), REQUEST, False)
    assert json.loads((tmp_path / "a.json").read_bytes())["score"] == 0.5
    assert np.array_equal(safetensors.numpy.load_file(tmp_path / "a.npp")["pixels"], PIXELS)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_result_is_current_for_its_own_request_and_version(tmp_path, monkeypatch, suffix):
    path = tmp_path / f"a{suffix}"
    for request in (OTHER_REQUEST, REQUEST):
        write_result(path, encode_sample(suffix), request, False)
    assert is_current_result(path, REQUEST) and not is_current_result(path, OTHER_REQUEST)
    monkeypatch.setattr(provenance, "VERSION", "99.0")
    check_replaceable(path, False)
    assert not is_current_result(path, REQUEST)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_edited_result_is_kept_unless_overwrite_is_set(tmp_path, suffix):
    write_result(path := tmp_path / f"a{suffix}", encode_sample(suffix), REQUEST, False)
    content = path.read_bytes()
    edits = [content + b"\n", content[:-1], content[:9] + bytes([content[9] ^ 1]) + content[10:]]
    for edited in edits:
        path.write_bytes(edited)
        with pytest.raises(InputError, match="--overwrite"):
            write_result(path, encode_sample(suffix), REQUEST, False)
        assert path.read_bytes() == edited
    write_result(path, encode_sample(suffix), REQUEST, True)
    assert path.read_bytes() == content


def test_result_is_recognized_after_a_failure_between_sidecar_and_file(tmp_path, monkeypatch):
    write_result(path := tmp_path / "a.csv", b"old", REQUEST, False)
    write = provenance.write_atomically
    monkeypatch.setattr(
        provenance, "write_atomically", lambda target, data: target == path or write(target, data)
    )
    write_result(path, b"new", OTHER_REQUEST, False)
    assert path.read_bytes() == b"old" and is_current_result(path, REQUEST)
