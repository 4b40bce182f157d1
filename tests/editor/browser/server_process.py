"""The editor's server in a child process."""

import contextlib
import os
import re
import subprocess
import sys

import httpx2

TIMEOUT_SECONDS = 300  # Generous, since an operation may compile on a busy machine.
_URL_PATTERN = re.compile(r"(?P<origin>http://127\.0\.0\.1:(?P<port>\d+))/#token=(?P<token>\S+)")


class ServerProcess:
    """Runs Python with `arguments`, and keeps stored work and a log under `directory`."""

    def __init__(self, directory, arguments):
        self._arguments = arguments
        self.storage_directory, self.log_path = directory / "storage", directory / "server.log"
        self._pause_path = directory / "paused"
        self.port = 0

    def start(self):
        """Start the server, on the same port as before if it is a restart."""
        environment = os.environ | {
            "NPP_JAX_EDITOR_DATA": str(self.storage_directory),
            "NPP_JAX_TEST_PAUSE_PATH": str(self._pause_path),
            "HF_HUB_OFFLINE": "1",
        }
        with self.log_path.open("a") as log:
            self.process = subprocess.Popen(
                [sys.executable, *self._arguments, f"--port={self.port}", "--nobrowser"],
                env=environment,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )
        match = next(filter(None, map(_URL_PATTERN.match, self.process.stdout)), None)
        assert match, f"the server exited without printing its URL:\n{self.log_path.read_text()}"
        self.url, self.origin, self.port = match[0], match["origin"], int(match["port"])
        self._client = httpx2.Client(
            base_url=self.origin,
            headers={"Authorization": f"Bearer {match['token']}"},
            timeout=TIMEOUT_SECONDS,
            trust_env=False,
        )

    def kill(self):
        self._client.close()
        self.process.kill()
        self.process.communicate()

    @contextlib.contextmanager
    def pause_fills(self):
        """Make `launcher.py` hold each fill at a progress of 0.5."""
        self._pause_path.touch()
        try:
            yield
        finally:
            self._pause_path.unlink()

    def list_documents(self):
        return self._client.get("/api/state").raise_for_status().json()["documents"]

    def delete_documents(self):
        for document in self.list_documents():
            self._client.delete(f"/api/documents/{document['id']}").raise_for_status()
