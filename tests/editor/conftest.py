"""Fixtures for the tests of the editor's server."""

import pytest
from editor_client import DocumentClient, connect_app, fill_by_inversion

import npp_jax


@pytest.fixture
def storage_directory(tmp_path):
    return tmp_path / "storage"


@pytest.fixture
def client(storage_directory):
    with connect_app(storage_directory) as client:
        yield client


@pytest.fixture
def noise_document(client, monkeypatch):
    """A document of `NOISE`, on which a fill inverts the selection's pixels."""
    monkeypatch.setattr(npp_jax, "complete", fill_by_inversion)
    return DocumentClient.upload(client)
