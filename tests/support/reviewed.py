"""A reviewer who speaks HTTP to a real `rig review`, as the page does."""

import http.client
import json
import uuid
from urllib.parse import parse_qs, urlencode, urlsplit

from tests.support.exported import CAMERA, JOINTS, record

SMALL = {"top/color": CAMERA, "arm/state": JOINTS}


def finding(check="flicker", cause="exposure", severity="review", start_s=0.2, **more):
    facts = {"check": check, "cause": cause, "severity": severity, "streams": ["top/color"]}
    words = {"text": f"top/color shows {cause}", "remedy": "mend it", "standing": False}
    return facts | words | {"start_s": start_s, "end_s": start_s + 0.2} | more


def judged(*findings):
    return {"verdict": findings[0]["severity"] if findings else "pass", "findings": findings}


LATE = finding("measured_lag", "camera")


class Refused(Exception):
    pass


class Reviewer:
    def __init__(self, address, name):
        url = urlsplit(address)
        self.host, self._query = url.netloc, {"token": parse_qs(url.query)["token"][0]}
        self._query["reviewer"] = name

    def send(self, path, body=None, headers=(), **query):
        """The response, with its `body`."""
        connection = http.client.HTTPConnection(self.host, timeout=60)
        target = f"{path}?{urlencode(self._query | query)}"
        content = body if isinstance(body, bytes | None) else json.dumps(body)
        connection.request("GET" if body is None else "POST", target, content, dict(headers))
        response = connection.getresponse()
        response.body = response.read()
        connection.close()
        return response

    def ask(self, path, body=None, **query):
        response = self.send(f"/api/{path}", body, **query)
        if response.status != 200:
            raise Refused(response.body.decode())
        return json.loads(response.body)

    def open(self, episode):
        return self.ask(f"episodes/{episode.id}")

    def act(self, episode, edit, **fields):
        """Returns the server's answer, with the `action` as it was sent."""
        action = {"id": str(uuid.uuid4()), "episode": episode.id, "edit": edit} | fields
        return self.ask("actions", action) | {"action": action}

    def say(self, episode, kind, value=None, seen=None, **fields):
        """By default after a fresh look."""
        seen = self.open(episode)["seen"] if seen is None else seen
        edit = {"kind": kind} | ({} if value is None else {"value": value}) | fields
        return self.act(episode, edit, seen=seen)

    def undo(self, done):
        action = done["action"]
        edit = {"kind": "undo", "action": action["id"], "together": "group" in action}
        return self.ask(
            "actions", {"id": str(uuid.uuid4()), "episode": action["episode"], "edit": edit}
        )

    def queue(self, **filters):
        rows = self.ask("queue", scan=True, **filters)["rows"]
        return [(row["why"], *(row["group"] or [row["id"]])) for row in rows]

    def find(self, search="", **filters):
        return [row["id"] for row in self.ask("episodes", search=search, **filters)["rows"]]

    def why(self, episode):
        return next((row[0] for row in self.queue() if episode.id in row), None)


def flagged(folder, count=1, first=0, **options):
    """Records four-second takes that each wait for a decision of their own."""
    options = {"specs": SMALL, "qa": judged(finding()), "seconds": 4} | options
    return [record(folder, minute, **options) for minute in range(first, first + count)]
