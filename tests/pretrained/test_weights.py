"""Errors from locating, reading and building pretrained networks."""

import huggingface_hub
import numpy as np
import pytest
import tiny
from safetensors.numpy import save_file

from npp_jax import InputError
from npp_jax.files.weights import load_vgg, locate_weights


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "no such file"),
        (b"text", "cannot be read as weights"),
        ({"lin0": np.zeros(1)}, "not the weights of VGG-16"),
        # The bundled LPIPS weights then apply, and they have the width of the real network.
        (
            {k: v for k, v in tiny.make_vgg_arrays().items() if k != "lin2"},
            "differ from LPIPS.*256",
        ),
    ],
)
def test_invalid_weights_raise_input_error(tmp_path, content, message):
    if isinstance(content, bytes):
        (tmp_path / "vgg16.safetensors").write_bytes(content)
    elif content:
        save_file(content, tmp_path / "vgg16.safetensors")
    with pytest.raises(InputError, match=message):
        load_vgg(str(tmp_path))


def test_failed_download_suggests_weights_directory(monkeypatch):
    def raise_connection_error(*_, **__):
        raise ConnectionError

    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", raise_connection_error)
    with pytest.raises(InputError, match=r"timm/vgg16.*weights directory"):
        locate_weights("vgg16")
