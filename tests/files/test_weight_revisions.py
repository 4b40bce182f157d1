"""Pinned revisions of the pretrained weights, and the Hub cache without a network."""

import re

import huggingface_hub
import pytest

from npp_jax.files import weights


@pytest.fixture
def requested_revisions(tmp_path, monkeypatch):
    """Use an empty Hub cache, and make each download record its revision and fail."""
    revisions = []

    def fail_download(*_, revision=None):
        revisions.append(revision)
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail_download)
    return revisions


def write_snapshot(cache_directory, network, commit_hash):
    """Write the files that a download of the main branch leaves in the cache."""
    root = cache_directory / f"models/{weights.REPOSITORIES[network]}".replace("/", "--")
    path = root / "snapshots" / commit_hash / "model.safetensors"
    path.parent.mkdir(parents=True)
    path.touch()
    (root / "refs").mkdir(exist_ok=True)
    (root / "refs/main").write_text(commit_hash)
    return path


@pytest.mark.parametrize("network", weights.REPOSITORIES)
def test_pinned_commit_is_preferred_to_the_cached_branch(network, tmp_path, requested_revisions):
    branch_path = write_snapshot(tmp_path, network, "0" * 40)
    assert weights.locate_weights(network) == branch_path
    (revision,) = requested_revisions
    assert re.fullmatch("[0-9a-f]{40}", revision)
    pinned_path = write_snapshot(tmp_path, network, revision)
    write_snapshot(tmp_path, network, "1" * 40)
    assert weights.locate_weights(network) == pinned_path
    assert requested_revisions == [revision]
