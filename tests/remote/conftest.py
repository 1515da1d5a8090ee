import logging
import os
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.remote.stores import S3, write_datasets


@pytest.fixture(scope="session")
def local(tmp_path_factory):
    return write_datasets(tmp_path_factory.mktemp("datasets"))


@pytest.fixture(scope="session")
def s3_server():
    pytest.importorskip("s3fs")
    pytest.importorskip("moto.server")
    server, log = S3(), logging.getLogger("werkzeug")
    log.addHandler(server)
    log.setLevel(logging.INFO)
    log.propagate = False
    yield server
    log.removeHandler(server)
    server.server.stop()


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The server. A client that loses its options finds no bucket there, and turns to nothing else."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        monkeypatch.delenv(name)
    environment = {
        "AWS_ENDPOINT_URL": f"{s3_server.endpoint}/no-such-bucket",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    s3_server.requests.clear()
    return s3_server


@pytest.fixture(scope="session")
def web(local):
    """The address of a server of `local`, which wants a query or a login, and sends no ranges."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            if "pass=sesame-1234" not in self.path and "Authorization" not in self.headers:
                return self.send_error(403)
            if "&file=" in self.path:
                self.path = self.path.partition("&file=")[2]
            return super().send_head()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=local)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
