"""Who may send requests, and the refusal of invalid ones."""

import json
import struct
import zlib

import pytest
from editor_client import NOISE, TOKEN, encode_png, read_json

from npp_jax.editor import access
from npp_jax.editor.routes import router


def test_every_route_requires_the_token(client):
    for route in router.routes:
        (method,) = route.methods
        for authorization in ("", "Bearer wrong", TOKEN):
            response = client.request(method, route.path, headers={"Authorization": authorization})
            assert response.status_code == 401, route.path


@pytest.mark.parametrize("path", ["/", "/static/index.html", "/api/state"])
def test_foreign_hosts_and_origins_are_refused(client, path):
    for headers in (
        {"Host": "example.test:8000"},
        {"Host": "localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:8001"},
        {"Origin": "null"},
    ):
        response = client.get(path, headers=headers)
        assert response.status_code == 403 and response.json()["error"]
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


def test_own_origin_is_accepted_and_nothing_else_is_served(client):
    headers = {"Host": "localhost:9000", "Origin": "http://localhost:9000"}
    assert client.get("/api/state", headers=headers).headers["Cache-Control"] == "no-store"
    for path in ("/docs", "/redoc", "/openapi.json", "/api/documents/%2e%2e/thumbnail"):
        assert client.get(path).status_code == 404
    assert client.delete("/api/documents/%2e%2e").status_code == 404


def test_invalid_fields_are_refused_and_change_nothing(client, noise_document):
    stroke = {"kind": "stroke", "points": [[1, 1]], "radius": 2}
    for path, body in [
        ("masks/selection", stroke | {"radius": float("nan")}),
        ("masks/selection", stroke | {"radius": 1e9}),
        ("masks/selection", stroke | {"radius": 0}),
        ("masks/selection", stroke | {"points": []}),
        ("masks/selection", stroke | {"points": [[float("inf"), 0]]}),
        ("masks/selection", stroke | {"points": [[1, 1]] * 20_000}),
        ("masks/selection", stroke | {"mode": "xor"}),
        ("masks/selection", {"kind": "\ud800"}),
        ("masks/selection", []),
        ("masks/changed", stroke),
        ("jobs", {"operation": "fill", "corners": [[0, 0]]}),
        ("jobs", {"operation": "variant", "index": 4}),
        ("jobs", {"operation": "extend", "margins": [-1, 0, 0, 0]}),
        ("jobs", {"operation": "tile", "size": [10**6, 10**6]}),
        ("jobs", {"operation": "retexture", "reference": "", "scale": float("nan")}),
        ("jobs", {"operation": "unknown"}),
    ]:
        response = client.post(
            f"{noise_document.url}/{path}",
            content=json.dumps(body),
            headers={"Content-Type": "application/json"},
        )
        assert response.status_code == 422, (path, response.text)
        assert response.json()["error"].startswith("The request is invalid")
    assert noise_document.read_record()["revision"] == 0
    for tile in ("0/1/0", "0/0/1", "1/0/0", "1000000/0/0"):
        assert client.get(f"{noise_document.url}/tiles/image/{tile}").status_code == 404


def make_png_header(width, height):
    """Return a PNG file that claims a size, and lacks the pixels for it."""
    content = bytearray(encode_png(NOISE))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.png", b"", "not an image"),
        ("a.png", encode_png(NOISE)[:2000], "cut off"),
        ("a.NEF", b"II*\0" + bytes(99), "camera raw"),
        ("a.png", make_png_header(60_000, 60_000), "megapixels"),
        ("a.png", encode_png(NOISE[:4]), "minimum"),
    ],
    ids=["empty", "truncated", "raw", "huge", "tiny"],
)
def test_unusable_uploads_are_refused_by_name(client, storage_directory, name, content, expected):
    response = client.post("/api/documents", params={"name": name}, content=content)
    error = response.json()["error"]
    assert response.status_code == 400 and error.startswith(f"{name}: ") and expected in error
    assert str(storage_directory) not in error
    assert not list(storage_directory.glob("*/*"))


def test_size_limits_hold_with_or_without_a_declared_length(client, storage_directory, monkeypatch):
    monkeypatch.setattr(access, "UPLOAD_LIMIT", 1000)
    assert read_json(client.get("/api/state"))["upload_limit"] == 1000
    for path, size in (("", 1001), ("/0/jobs", access.JSON_LIMIT + 1)):
        for content in (bytes(size), iter([bytes(size - 1), b"0"])):
            assert client.post(f"/api/documents{path}", content=content).status_code == 413
    assert not list(storage_directory.glob("*/*"))
