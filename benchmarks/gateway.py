"""Load on `openprism serve`: what it adds to a fusion, in time, CPU and memory, and whether any call is dropped.

    python benchmarks/gateway.py [--at-once 200 1000] [--rounds 3] [--whole]

Three panelists and a judge are simulated on loopback. Each takes exactly 1 s and writes 1,000 characters in 20 chunks,
so a fusion takes 2 s at best and the rest is "added". The simulator and the clients share the machine with the gateway.
"""

import argparse
import asyncio
import json
import multiprocessing
import os
import re
import resource
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import httptools
import psutil
import uvloop

PANEL, JUDGE = ("glm-5", "kimi-k3", "qwen3-max"), "gpt-6"
SECONDS, CHUNKS = 1.0, 20
ANSWER = ("Locks on a network share are often not honoured, so keep the file local. " * 14)[:999] + "."
ANALYSIS = {
    "consensus": ["Keep the file local."],
    "contradictions": [{"topic": "WAL", "stances": [{"model": "A", "stance": "no"}, {"model": "B", "stance": "yes"}]}],
    "partial_coverage": [],
    "unique_insights": [{"model": "C", "insight": "Backups are safe."}],
    "blind_spots": ["Cost."],
}


def frames(model, text):
    """A streamed reply as the bytes of each write."""

    def event(delta, finish=None, **more):
        choices = [{"index": 0, "delta": delta, "finish_reason": finish}]
        chunk = {"id": "c", "object": "chat.completion.chunk", "created": 1, "model": model, "choices": choices}
        return f"data: {json.dumps(chunk | more)}\n\n"

    cuts = [len(text) * at // CHUNKS for at in range(CHUNKS + 1)]
    events = [event({"content": text[cuts[at] : cuts[at + 1]]}) for at in range(CHUNKS)]
    events[-1] += event({}, "stop", usage={"prompt_tokens": 50, "completion_tokens": 250}) + "data: [DONE]\n\n"
    writes = [b"%x\r\n%s\r\n" % (len(data), data) for data in map(str.encode, events)]
    writes[0] = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n" + writes[0]
    writes[-1] += b"0\r\n\r\n"
    return writes


REPLIES = {model: frames(model, ANSWER) for model in PANEL}
REPLIES[JUDGE] = frames(JUDGE, f"<analysis>\n{json.dumps(ANALYSIS)}\n</analysis>\n\n{ANSWER}")


class Peer(asyncio.Protocol):
    """One HTTP connection, with as little work as possible: its CPU is taken from the gateway."""

    def connection_made(self, transport):
        self.transport, self.body = transport, []

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, body):
        self.body.append(body)


class Provider(Peer):
    def __init__(self, calls):
        self.parser, self.calls = httptools.HttpRequestParser(self), calls

    def on_message_complete(self):
        if self.parser.get_method() == b"GET":  # The list of models, asked for its prices.
            self.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
            return
        model, self.body = json.loads(b"".join(self.body))["model"], []
        self.calls[model == JUDGE] += 1
        loop = asyncio.get_running_loop()
        for at, data in enumerate(REPLIES[model], 1):
            loop.call_later(SECONDS * at / CHUNKS, self.write, data)

    def write(self, data):
        if not self.transport.is_closing():
            self.transport.write(data)


def provide(listener, calls):
    async def serve():
        server = await asyncio.get_running_loop().create_server(lambda: Provider(calls), sock=listener, backlog=8192)
        await server.serve_forever()

    uvloop.run(serve())


class Client(Peer):
    def __init__(self):
        self.parser, self.done = httptools.HttpResponseParser(self), asyncio.get_running_loop().create_future()
        self.first_content = None

    def on_body(self, body):
        self.body.append(body)
        if self.first_content is None and b'"content":' in body:
            self.first_content = time.perf_counter()

    def on_message_complete(self):
        self.done.set_result(time.perf_counter())
        self.transport.close()

    def connection_lost(self, error):
        if not self.done.done():
            self.done.set_result(time.perf_counter())

    def is_right(self):
        """The whole answer, at full grade."""
        text = b"".join(self.body).decode()
        replies = [json.loads(line) for line in re.findall(r"^(?:data: )?(\{.*)", text, re.MULTILINE)]
        parts = [one.get("delta", one.get("message")) for reply in replies for one in reply.get("choices", ())]
        return "".join(part.get("content", "") for part in parts) == ANSWER and replies[-1].get("grade") == "full"


async def ask(port, number, streamed):
    question = {"role": "user", "content": f"Is SQLite safe on NFS? ({number})"}
    body = json.dumps({"model": "default", "stream": streamed, "messages": [question]})
    head = "POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-type: application/json\r\n"
    started = time.perf_counter()
    transport, client = await asyncio.get_running_loop().create_connection(Client, "127.0.0.1", port)
    transport.write(f"{head}content-length: {len(body)}\r\n\r\n{body}".encode())
    ended = await asyncio.wait_for(client.done, 120)
    return ended - started, (client.first_content or ended) - started, client


async def burst(gateway, port, calls, count, streamed):
    calls[:] = [0, 0]
    cpu, peak = sum(gateway.cpu_times()[:2]), 0
    asking = asyncio.gather(*(ask(port, number, streamed) for number in range(count)))
    while not asking.done():
        peak = max(peak, gateway.memory_info().rss)
        await asyncio.wait([asking], timeout=0.05)
    cpu = sum(gateway.cpu_times()[:2]) - cpu
    totals, firsts, clients = zip(*asking.result(), strict=True)
    return {
        "at once": count,
        "right": sum(client.is_right() for client in clients),
        "panel calls": calls[0],
        "judge calls": calls[1],
        "added p50 ms": round((statistics.median(totals) - 2 * SECONDS) * 1000),
        "added max ms": round((max(totals) - 2 * SECONDS) * 1000),
        "first text p50 s": round(statistics.median(firsts), 2),
        "CPU ms each": round(cpu * 1000 / count, 2),
        "peak MB": round(peak / 1e6),
    }


def start_gateway(home, provider_port):
    (home / "providers.json").write_text(json.dumps({"hub": {"base_url": f"http://127.0.0.1:{provider_port}/v1"}}))
    env = {
        "HOME": str(home),
        "OPENPRISM_HOME": str(home),
        "OPENPRISM_CATALOGUE": "off",
        "OPENPRISM_BACKEND": "direct",
        "OPENPRISM_PANEL": ",".join(f"hub/{model}" for model in PANEL),
        "OPENPRISM_JUDGE_MODEL": f"hub/{JUDGE}",
    }
    with (home / "log").open("w") as log:
        process = subprocess.Popen([sys.executable, "-m", "openprism", "serve", "--port", "0"], env=env, stderr=log)
    while not (ready := re.search(r"serving on \S+:(\d+)/v1", (home / "log").read_text())):
        if process.poll() is not None:
            sys.exit((home / "log").read_text())
        time.sleep(0.05)
    return process, int(ready[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--at-once", type=int, nargs="+", default=[200, 1000], help="requests in each burst")
    parser.add_argument("--rounds", type=int, default=3, help="bursts of each size; only the first opens connections")
    parser.add_argument("--whole", action="store_true", help="ask for replies that are not streamed")
    options = parser.parse_args()
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (16_384 if hard < 0 else min(hard, 16_384), hard))

    listener, calls = socket.create_server(("127.0.0.1", 0), backlog=8192), multiprocessing.RawArray("l", 2)
    provider = multiprocessing.Process(target=provide, args=(listener, calls), daemon=True)
    provider.start()
    lost = False
    with tempfile.TemporaryDirectory() as home:
        process, port = start_gateway(Path(home), listener.getsockname()[1])
        print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}, gateway pid {process.pid}", flush=True)
        try:
            for at, count in enumerate([1, *(count for count in options.at_once for _ in range(options.rounds))]):
                row = uvloop.run(burst(psutil.Process(process.pid), port, calls, count, not options.whole))
                lost |= (row["right"], row["panel calls"], row["judge calls"]) != (count, len(PANEL) * count, count)
                if not at:
                    print("  ".join(row))
                print("  ".join(str(value).rjust(len(name)) for name, value in row.items()), flush=True)
        finally:
            process.terminate()
            process.wait()
            provider.terminate()
    sys.exit("Some calls were dropped or repeated, or some answers were wrong." if lost else 0)


if __name__ == "__main__":
    main()
