"""A client of the editor's HTTP interface, for an app in this process or a running server."""

import io
from types import SimpleNamespace

import numpy as np
from fastapi.testclient import TestClient
from PIL import Image

from npp_jax.config import FAST
from npp_jax.editor.app import create_app
from npp_jax.editor.workspace import Workspace
from npp_jax.files.documents.store import Store

TOKEN = "test-token"
NOISE = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)


def connect_app(directory, config=FAST):
    """Return an HTTP client of a new app that stores its work in `directory`."""
    app = create_app(Workspace(Store(directory)), TOKEN, config)
    return TestClient(app, "http://127.0.0.1:8000", headers={"Authorization": f"Bearer {TOKEN}"})


def encode_png(pixels, **options):
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG", **options)
    return buffer.getvalue()


def decode_png(content):
    return np.asarray(Image.open(io.BytesIO(content)))


def read_json(response):
    assert response.status_code == 200, response.text
    return response.json()


def fill_by_inversion(image, mask, *, extend=None, variant_count=1, **_):
    """Stand in for `complete`. Variant k is the inverse of the hole, divided by k + 1."""
    left, top, right, bottom = extend or (0, 0, 0, 0)
    padding = (top, bottom), (left, right)
    image, hole = np.pad(image, (*padding, (0, 0))), np.pad(mask, padding, constant_values=True)
    inverse = 1 - image if image.dtype.kind == "f" else ~image
    best, *variants = (
        np.where(hole[..., None], (inverse / (index + 1)).astype(image.dtype), image)
        for index in range(variant_count)
    )
    return SimpleNamespace(image=best, hole=hole, variants=variants, periodic=True, confidence=1.0)


class DocumentClient:
    """The requests for one document. Those that return JSON or pixels must succeed."""

    def __init__(self, client, document_id):
        self.client, self.id, self.url = client, document_id, f"/api/documents/{document_id}"

    @classmethod
    def upload(cls, client, content=NOISE, name="photo.png", **parameters):
        content = content if isinstance(content, bytes) else encode_png(content)
        parameters["name"] = name
        record = read_json(client.post("/api/documents", params=parameters, content=content))
        return cls(client, record["id"])

    def read_record(self):
        return read_json(self.client.get(self.url))

    def send_change(self, path, **body):
        return read_json(self.client.post(f"{self.url}/{path}", json=body))

    def select_box(self, left, top, right, bottom, mode="add", mask="selection"):
        points = [[left, top], [right, top], [right, bottom], [left, bottom]]
        return self.send_change(f"masks/{mask}", kind="polygon", points=points, mode=mode)

    def start_job(self, operation, **body):
        return f"/api/jobs/{self.send_change('jobs', operation=operation, **body)['id']}"

    def wait_for_job(self, job_url):
        while (record := read_json(self.client.get(job_url)))["status"] == "running":
            pass
        return record

    def run_job(self, operation, expected_status="done", **body):
        record = self.wait_for_job(self.start_job(operation, **body))
        assert record["status"] == expected_status, record
        return record

    def fill_box(self, *bounds):
        self.select_box(*bounds)
        return self.run_job("fill")["document"]

    def export_file(self, kind="image", **parameters):
        response = self.client.get(f"{self.url}/export", params={"kind": kind, **parameters})
        assert response.status_code == 200, response.text
        return response

    def export_pixels(self, kind="image"):
        return decode_png(self.export_file(kind, suffix=".png").content)

    def read_tile(self, layer="image", level=0, column=0, row=0):
        """Return a tile as (N, 4) or (N, 1), which is empty if it has no coverage."""
        response = self.client.get(f"{self.url}/tiles/{layer}/{level}/{column}/{row}")
        assert response.status_code in (200, 204), response.text
        channel_count = 4 if layer in ("image", "original") else 1
        return np.frombuffer(response.content, np.uint8).reshape(-1, channel_count)

    def take_snapshot(self):
        """Return everything that a step can change, in a form that supports ==."""
        tiles = [self.read_tile(layer).tobytes() for layer in ("image", "selection", "source")]
        return [*tiles, self.export_pixels("layer").tolist()]
