"""The routes of the Hugging Face hub that a download uses, on loopback."""

import contextlib
import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Hub(ThreadingHTTPServer):
    """`files` holds the bytes of one repository, by path. Any change to it is a new commit."""

    repository = "maker/tiny-GGUF"

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = {}
        # A status and the hub's error code, for every request or for those of files.
        self.refusal = self.file_refusal = None
        self.requests, self.downloads = [], []

    @property
    def commit(self):
        return hashlib.sha1(repr(sorted(self.files.items())).encode()).hexdigest()


@contextlib.contextmanager
def running_hub():
    with Hub() as hub:
        threading.Thread(target=hub.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub, path = self.server, unquote(urlsplit(self.path).path)
        hub.requests.append(path)
        prefix = f"/{hub.repository}/resolve/"
        if hub.refusal:
            self._refuse(*hub.refusal)
        elif path == f"/api/models/{hub.repository}":
            files = [{"rfilename": name, "size": len(data)} for name, data in hub.files.items()]
            info = {"id": hub.repository, "sha": hub.commit, "siblings": files}
            self._send(200, json.dumps(info).encode())
        elif path.startswith(prefix):
            self._send_file(path.removeprefix(prefix).partition("/")[2])
        else:
            self._refuse(401, "RepoNotFound")

    do_HEAD = do_GET

    def _send_file(self, name):
        hub = self.server
        if hub.file_refusal or name not in hub.files:
            return self._refuse(*hub.file_refusal or (404, "EntryNotFound"))
        if self.command == "GET":
            hub.downloads.append(name)
        data = hub.files[name]
        self._send(
            200, data, {"ETag": hashlib.sha256(data).hexdigest(), "X-Repo-Commit": hub.commit}
        )

    def _refuse(self, status, code):
        self._send(status, b"{}", {"X-Error-Code": code})

    def _send(self, status, body, headers=None):
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass
