"""A host that speaks raw JSON-RPC to the real `openprism-mcp`, so that tests see exactly what is on the wire."""

import itertools
import json
import subprocess
import threading

from tests.support.world import wait_until


def _uri(root):
    return root if isinstance(root, str) else root.as_uri()


class Host:
    def __init__(self, world, roots=None, program="openprism-mcp"):
        self.process = world.start(program=program, stdin=subprocess.PIPE)
        self.messages = []
        self.stray = []
        self.stderr = []
        self._replies = {}
        self._roots = roots
        self._ids = itertools.count()
        self._lock = threading.Lock()
        self._readers = [
            threading.Thread(target=self._read, daemon=True),
            threading.Thread(target=lambda: self.stderr.extend(self.process.stderr), daemon=True),
        ]
        for reader in self._readers:
            reader.start()
        hello = {"protocolVersion": "2025-11-25", "clientInfo": {"name": "test", "version": "1"}}
        self.hello = self.result(self.request("initialize", **hello, capabilities={"roots": {}} if roots else {}))
        self.send(method="notifications/initialized")

    def _read(self):
        for line in self.process.stdout:
            try:
                message = json.loads(line)
            except ValueError:
                self.stray.append(line)
                continue
            self.messages.append(message)
            if message.get("method") == "roots/list":
                self.send(id=message["id"], result={"roots": [{"uri": _uri(root)} for root in self._roots]})
            elif "id" in message:
                self._replies[message["id"]] = message

    def send(self, **message):
        with self._lock:
            self.process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}) + "\n")
            self.process.stdin.flush()

    def request(self, method, **params):
        number = next(self._ids)
        self.send(id=number, method=method, params=params)
        return number

    def answered(self, number):
        return number in self._replies

    def result(self, number, seconds=30):
        reply = wait_until(lambda: self._replies.get(number), seconds)
        return reply.get("result") or reply["error"]

    def begin(self, tool, **arguments):
        return self.request("tools/call", name=tool, arguments=arguments, _meta={"progressToken": 0})

    def text(self, number):
        """The result's text, and whether it is an error."""
        result = self.result(number)
        return result["content"][0]["text"], result.get("isError", False)

    def call(self, tool, **arguments):
        return self.text(self.begin(tool, **arguments))

    def cancel(self, number):
        self.send(method="notifications/cancelled", params={"requestId": number})

    @property
    def progress(self):
        return [message["params"] for message in self.messages if message.get("method") == "notifications/progress"]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.stdin.close()
        try:
            self.process.wait(10)
        finally:
            self.process.kill()
            for reader in self._readers:
                reader.join()
            self.process.stdout.close()
            self.process.stderr.close()
        assert not self.stray, self.stray
        assert "Traceback" not in "".join(self.stderr), "".join(self.stderr)
