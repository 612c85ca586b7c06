"""What goes over the wire to a bucket, by the rules of Google Cloud Storage and Cloudflare R2.

Neither takes the CRC32 that botocore adds to each upload by default, and R2 wants equal parts.
"""

import http.client
import random
import shutil
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rig.episode.labels import add_label, new_label
from rig.errors import NoStorageError
from rig.sync import source, to_bucket
from tests.support.harness import need
from tests.support.syncing import SHARD, copy_of, files_of, reseal, small_episode, sync


class Gateway(BaseHTTPRequestHandler):
    """Notes each request, and passes it on to the real server unless a cloud would refuse it."""

    protocol_version = "HTTP/1.1"

    def relay(self):
        self.server.seen.append((self.command, self.path, self.headers))
        if any("checksum" in name.lower() or "trailer" in name.lower() for name in self.headers):
            return self.refuse(403, "SignatureDoesNotMatch")
        if self.server.refusal:
            return self.refuse(*self.server.refusal)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        headers = {name: value for name, value in self.headers.items() if name != "Expect"}
        upstream = http.client.HTTPConnection(self.server.upstream)
        upstream.request(self.command, self.path, body, headers)
        reply = upstream.getresponse()
        self.answer(reply.status, reply.read(), reply.getheader("ETag", ""))
        return upstream.close()

    def refuse(self, status, code):
        self.close_connection = True
        self.answer(status, f"<Error><Code>{code}</Code><Message/></Error>".encode())

    def answer(self, status, body, etag=""):
        self.send_response_only(status)
        self.send_header("Content-Length", len(body))
        self.send_header("ETag", etag)
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_PUT = do_POST = do_DELETE = relay


@pytest.fixture
def gateway(bucket, tmp_path, monkeypatch):
    """It speaks TLS, for only then does botocore send the checksum as a chunked trailer."""
    need(shutil.which("openssl"), "needs openssl")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey ed25519 -noenc -subj /CN=test -days 1"
    options = "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate
    subprocess.run([*request.split(), *options], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), Gateway) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.socket.listen(64)
        server.upstream = bucket.server.endpoint.removeprefix("http://")
        server.seen, server.refusal = [], None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"https://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        yield server
        server.shutdown()


def test_uploads_carry_only_an_md5_and_parts_are_equal(bucket, gateway, tmp_path, monkeypatch):
    here, part_bytes = small_episode(tmp_path / "data"), 5 << 20
    reseal(here, SHARD, random.randbytes(2 * part_bytes + 1000))
    monkeypatch.setattr(to_bucket, "PART_BYTES", part_bytes)

    def uneven_blocks(path):  # as a network file system may return them
        with path.open("rb") as file:
            while block := file.read(900_000 + file.tell() // 7):
                yield block

    monkeypatch.setattr(source, "blocks", uneven_blocks)
    (result,) = sync(tmp_path / "data", bucket.url, verify=True)
    assert result.verified and files_of(copy_of(here, bucket.url)) == files_of(here)
    uploads = [(path, headers) for method, path, headers in gateway.seen if method == "PUT"]
    assert all(headers["Content-MD5"] and not headers["Content-Encoding"] for _, headers in uploads)
    parts = [int(headers["Content-Length"]) for path, headers in uploads if "partNumber" in path]
    assert parts == [part_bytes, part_bytes, 1000]

    add_label(copy_of(here, bucket.url), new_label("mark", "at the destination", None))
    assert sync(tmp_path / "data", bucket.url)[0].labels_fetched == 1


@pytest.mark.parametrize(
    ("refusal", "remedy"),
    [((401, "Unauthorized"), "credentials are refused"), ((400, "InvalidRegionName"), "to auto")],
)
def test_the_refusals_of_r2_have_their_remedy(bucket, gateway, tmp_path, refusal, remedy):
    small_episode(tmp_path / "data")
    gateway.refusal = refusal
    with pytest.raises(NoStorageError, match=remedy):
        sync(tmp_path / "data", bucket.url)
