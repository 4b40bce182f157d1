"""The real process: its arguments, a kill, a restart and an interrupt."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
from pathlib import Path

import httpx2
import numpy as np
import pytest
from editor_client import NOISE, DocumentClient, encode_png, read_json

from npp_jax.editor import launcher, server
from npp_jax.errors import InputError
from npp_jax.files.documents.store import Store


@contextlib.contextmanager
def launch_editor(photo_path, storage_directory):
    """Yield the process, and a client of its current document."""
    command = [sys.executable, "-m", "npp_jax.editor", photo_path, "--port=0", "--nobrowser"]
    environment = os.environ | {"NPP_JAX_EDITOR_DATA": str(storage_directory)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            url, token = process.stdout.readline().strip().split("/#token=")
            assert url.startswith("http://127.0.0.1:") and len(token) >= 32
            headers = {"Authorization": f"Bearer {token}"}
            with httpx2.Client(
                base_url=url, headers=headers, timeout=60, trust_env=False
            ) as client:
                yield (
                    process,
                    DocumentClient(client, read_json(client.get("/api/state"))["current"]),
                )
        finally:
            process.kill()


def test_acknowledged_steps_survive_a_kill(tmp_path, storage_directory):
    (photo_path := tmp_path / "photo.png").write_bytes(encode_png(NOISE))
    step_count = 0
    with launch_editor(photo_path, storage_directory) as (process, document):
        with contextlib.suppress(httpx2.TransportError):
            while True:  # Each step selects one more pixel, until the kill interrupts one.
                y, x = divmod(step_count, 64)
                document.select_box(x, y, x + 1, y + 1)
                step_count += 1
                if step_count == 5:
                    threading.Timer(0.03, process.kill).start()
        first_id = document.id
    with launch_editor(photo_path, storage_directory) as (process, document):
        revision = document.read_record()["revision"]
        assert document.id == first_id and step_count <= revision <= step_count + 1
        assert np.count_nonzero(document.read_tile("selection")) == revision
        document.start_job("fill")
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 0
    assert photo_path.read_bytes() == encode_png(NOISE)


def test_showing_a_photo_imports_neither_jax_nor_absl(tmp_path):
    script = (
        "import sys, pathlib; import npp_jax.editor.launcher; assert 'numpy' not in sys.modules; "
        "from npp_jax.editor import server; "
        "server.Workspace(server.Store(pathlib.Path(sys.argv[1]))).add_sample().make_record(); "
        "assert not {'jax', 'absl'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)


def test_a_busy_port_is_refused_unless_it_is_the_default(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        port = occupant.getsockname()[1]
        with pytest.raises(InputError, match=f"--port={port} cannot be used"):
            launcher.bind_port(port)
        monkeypatch.setattr(launcher, "DEFAULT_PORT", port)
        with launcher.bind_port(None) as listener:
            assert listener.getsockname()[0] == "127.0.0.1" and listener.getsockname()[1] != port


@pytest.mark.parametrize("argument", ["missing.png", "--port=65536", "--weights=missing"])
def test_invalid_arguments_are_refused(argument, capsys):
    with pytest.raises(SystemExit):
        launcher.parse_arguments([argument])
    assert argument.split("=")[-1] in capsys.readouterr().err


def test_the_browser_gets_the_token_through_a_private_file(storage_directory, monkeypatch):
    calls = []

    def record_call(uri):
        path = Path.from_uri(uri)
        calls.append(("secret" in uri, "secret" in path.read_text(), path.stat().st_mode & 0o777))

    monkeypatch.setattr(server.webbrowser, "open", record_call)
    server.open_browser(Store(storage_directory), "http://127.0.0.1:8000/#token=secret")
    assert calls == [(False, True, 0o600)] and not list(storage_directory.glob("*/*"))
