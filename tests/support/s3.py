"""A real S3 server on loopback: OpenStack Swift, from Debian's `python3-swift`."""

import json
import os
import subprocess
import uuid
from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.harness import need

_KEY, _SECRET = "tests:rig", "not-a-secret"
INSTALLED = Path("/usr/lib/python3/dist-packages/swift").is_dir()


class Server:
    def __init__(self, folder, port):
        self.folder, self.endpoint = folder, f"http://127.0.0.1:{port}"
        self.env = {
            "AWS_ENDPOINT_URL": self.endpoint,
            "AWS_ACCESS_KEY_ID": _KEY,
            "AWS_SECRET_ACCESS_KEY": _SECRET,
            "AWS_DEFAULT_REGION": "us-east-1",
            # So that no client looks for an account or a host of the person who runs the tests.
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "no_proxy": "127.0.0.1",
        }


@contextmanager
def serving(folder):
    """Starts the server, and points this process and its children at it."""
    script = Path(__file__).with_name("swift_server.py")
    command = ["/usr/bin/python3", "-I", "-W", "ignore", script, folder, _KEY, _SECRET]
    with (
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            server = Server(folder, int(process.stdout.readline()))
            for name in [key for key in os.environ if key.startswith(("AWS_", "FSSPEC_"))]:
                patch.delenv(name)
            for name, value in server.env.items():
                patch.setenv(name, value)
            yield server
        finally:
            process.kill()  # forked workers may still hold the pipe whose end would stop it


class Bucket:
    """New and empty. `url` is its address, and `fs` an s3fs client that remembers no listing."""

    def __init__(self, server):
        import s3fs

        self.server, self.name = server, f"test-{uuid.uuid4().hex[:12]}"
        self.url = f"s3://{self.name}"
        self.fs = s3fs.S3FileSystem(endpoint_url=server.endpoint, use_listings_cache=False)
        self.fs.call_s3("create_bucket", Bucket=self.name)

    def upload(self, folder, prefix=""):
        """A plain copy of what is in a folder. Returns its address."""
        top = f"{self.name}/{prefix}".rstrip("/")
        files = [path for path in folder.rglob("*") if path.is_file()]
        self.fs.pipe({f"{top}/{file.relative_to(folder)}": file.read_bytes() for file in files})
        return f"s3://{top}"

    def requests(self):
        """Each so far as (method, key, Range header or None). A listing's key is empty."""
        lines = (self.server.folder / "requests.jsonl").read_text().split("\n")[:-1]
        return [
            (method, path.removeprefix(f"/{self.name}").lstrip("/"), span)
            for method, path, span in map(json.loads, lines)
            if path.startswith(f"/{self.name}")
        ]


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    need(INSTALLED, "needs Debian's python3-swift")
    with serving(tmp_path_factory.mktemp("s3")) as server:
        yield server


@pytest.fixture
def bucket(s3_server):
    return Bucket(s3_server)
