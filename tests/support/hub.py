"""A stand-in for the Hugging Face Hub on loopback: the routes that `huggingface_hub` uploads by."""

import base64
import hashlib
import json
import re
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

TOKEN = "hf_stand_in"


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=lambda: {".gitattributes": b""})
    tags: dict = field(default_factory=dict)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.repos, self.blobs = f"http://127.0.0.1:{self.server_port}", {}, {}

    def answer(self, method, path, body):
        if path == "/api/validate-yaml":
            return 200, {"errors": [], "warnings": []}
        if path == "/api/repos/create":
            asked = json.loads(body)
            name = f"{asked['organization']}/{asked['name']}"
            known = name in self.repos
            private = asked.get("private") or asked.get("visibility") == "private"
            self.repos.setdefault(name, Repo(bool(private)))
            return 409 if known else 200, {"url": f"{self.url}/datasets/{name}"}
        if path.endswith("/info/lfs/objects/batch"):
            objects = [
                blob | {"actions": {"upload": {"href": f"{self.url}/lfs/{blob['oid']}"}}}
                for blob in json.loads(body)["objects"]
            ]
            return 200, {"transfer": "basic", "objects": objects}
        found = re.fullmatch(r"/api/datasets/([^/]+/[^/]+)(?:/(\w+)(?:/(.+))?)?", path)
        if not found:
            return 404, {"error": f"no route {path}"}
        return self._about(self.repos[found[1]], *found.groups(), method, body)

    def _about(self, repo, name, route, rest, method, body):
        match route:
            case None:
                files = [{"rfilename": path} for path in repo.files]
                return 200, {"id": name, "private": repo.private, "siblings": files}
            case "settings":
                asked = json.loads(body)
                repo.private = asked.get("private", asked.get("visibility") == "private")
            case "tree":
                return 200, [
                    {"type": "file", "path": path, "size": len(content), "oid": "0" * 40}
                    for path, content in repo.files.items()
                ]
            case "preupload":
                modes = [
                    (
                        file["path"],
                        "lfs" if file["path"].endswith((".mp4", ".parquet")) else "regular",
                    )
                    for file in json.loads(body)["files"]
                ]
                files = [{"path": p, "uploadMode": m, "shouldIgnore": False} for p, m in modes]
                return 200, {"files": files}
            case "commit":
                for line in map(json.loads, body.splitlines()):
                    self._apply(repo, line["key"], line["value"])
                url = f"{self.url}/datasets/{name}/commit/{'0' * 40}"
                return 200, {"commitUrl": url, "commitOid": "0" * 40}
            case "tag" if method == "DELETE":
                if repo.tags.pop(rest, None) is None:
                    return 404, {"error": "no such tag", "code": "RevisionNotFound"}
            case "tag":
                if (tag := json.loads(body)["tag"]) in repo.tags:
                    return 409, {"error": "the tag exists"}
                repo.tags[tag] = dict(repo.files)
        return 200, {}

    def _apply(self, repo, key, value):
        if key == "file":
            repo.files[value["path"]] = base64.b64decode(value["content"])
        elif key == "lfsFile":
            repo.files[value["path"]] = self.blobs[value["oid"]]
        elif key == "deletedFile":
            del repo.files[value["path"]]


class Handler(BaseHTTPRequestHandler):
    def _serve(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        path = unquote(urlsplit(self.path).path)
        if path.startswith("/lfs/"):
            self.server.blobs[hashlib.sha256(body).hexdigest()] = body
            status, answer = 200, {}
        elif self.headers.get("Authorization") != f"Bearer {TOKEN}":
            status, answer = 403, {"error": "this token may not write"}
        else:
            status, answer = self.server.answer(self.command, path, body)
        content = json.dumps(answer).encode()
        self.send_response(status)
        if "code" in answer:
            self.send_header("X-Error-Code", answer["code"])
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def log_message(self, *_):
        pass


@contextmanager
def serving_hub():
    with Hub() as hub:
        thread = threading.Thread(target=hub.serve_forever)
        thread.start()
        try:
            yield hub
        finally:
            hub.shutdown()
            thread.join()
