"""`weir check` against toy servers on Python's http.server, which share no code or habits with
`weir serve`: they block in writes, notice a drop late, and have a listen queue of five."""

import contextlib
import http.server
import json
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import pytest


@dataclass
class Toy:
    words: int = 100_000  # after which an answer ends by itself
    token_s: float = 0.002
    company_s: float = 0  # added to each token while other streams are open
    serial: bool = False  # attends to one connection at a time
    hiccups: int = 0  # this many of the first long streams pause for 2 s
    # Faults.
    locks_writes: bool = False
    always_stop: bool = False
    keeps_leftovers: bool = False
    one_event: bool = False
    buffers_in_company: bool = False

    def __post_init__(self):
        self.lock = threading.Lock() if self.locks_writes else contextlib.nullcontext()
        self.leftovers = []
        self.streams = set()


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def send_json(self, status, value):
        body = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def send_event(self, data):
        event = f"data: {data}\n\n".encode()
        with self.server.toy.lock:
            self.wfile.write(b"%x\r\n%s\r\n" % (len(event), event))

    def send_delta(self, text, reason=None):
        choice = {"index": 0, "delta": {"content": text}, "finish_reason": reason}
        chunk = {"id": "toy", "object": "chat.completion.chunk", "choices": [choice]}
        self.send_event(json.dumps(chunk))

    def stream(self, words, reason):
        toy = self.server.toy
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        buffers = toy.buffers_in_company and len(toy.streams) > 1
        time.sleep(len(words) * toy.token_s if buffers else 0)
        for position, word in enumerate(["".join(words)] if toy.one_event else words):
            if not buffers:
                time.sleep(toy.token_s + (toy.company_s if len(toy.streams) > 1 else 0))
            if position == 8 and toy.hiccups > 0:
                toy.hiccups -= 1
                time.sleep(2)
            try:
                self.send_delta(word)
            except OSError:
                toy.leftovers = words[position:][:3] if toy.keeps_leftovers else []
                raise
        self.send_delta("", reason)
        self.send_event("[DONE]")
        self.wfile.write(b"0\r\n\r\n")

    def do_GET(self):
        self.send_json(200, {"data": [{"id": "toy"}]})

    def do_POST(self):
        toy = self.server.toy
        try:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        except ValueError:
            self.send_json(400, {"error": {"message": "not JSON"}})
            return
        count = min(request.get("max_tokens", 16), toy.words)
        reason = "stop" if count == toy.words or toy.always_stop else "length"
        words, toy.leftovers = toy.leftovers + [f" word{n}" for n in range(count)], []
        if request.get("stream"):
            toy.streams.add(self)
            self.stream(words, reason)
            toy.streams.remove(self)
            return
        time.sleep(count * toy.token_s)
        message = {"role": "assistant", "content": "".join(words)}
        choice = {"index": 0, "message": message, "finish_reason": reason}
        self.send_json(200, {"id": "toy", "object": "chat.completion", "choices": [choice]})


# Three times what a socket holds. Weir's own choice follows the toy's speed, which load changes.
LONG = "--long-tokens 2000"

# Each is a toy, the checks to run, and the verdicts that the last of them may give.
CASES = {
    "a hiccup at first": (Toy(words=32, hiccups=3), "stream/incr", "pass|warn|inconclusive"),
    "one connection at a time": (Toy(serial=True), "connection/,disconnect/at-the-end", "pass"),
    "a slow reader in the only slot": (Toy(serial=True), "hang/slow-reader", "warn|inconclusive"),
    "a slow reader that holds a lock": (Toy(locks_writes=True), f"hang/slow-reader {LONG}", "fail"),
    "the same, on a server that is slow in company": (
        Toy(locks_writes=True, company_s=0.01),
        f"hang/slow-reader {LONG}",
        "fail",
    ),
    "a short answer that always stops": (Toy(words=5, always_stop=True), "api/finish", "fail"),
    "a short answer in one event": (Toy(words=12, one_event=True), "stream/incremental", "fail"),
    "buffering in company": (Toy(token_s=0.02, buffers_in_company=True), "stream/incr", "fail"),
    "leftovers of a drop": (Toy(words=20, keeps_leftovers=True), "disconnect/decode", "fail"),
}


def check(weir, toy, only):
    kind = http.server.HTTPServer if toy.serial else http.server.ThreadingHTTPServer
    with kind(("127.0.0.1", 0), Handler) as server:
        server.toy = toy
        server.handle_error = lambda *_: None
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [weir, "check", f"127.0.0.1:{server.server_port}", "--only", *only.split()]
        done = subprocess.run(
            [*command, "--json", "-", "--max-streams", "10"], capture_output=True, check=False
        )
        server.shutdown()
    return json.loads(done.stdout)["checks"]


@pytest.fixture(scope="module")
def runs(weir):
    """They mostly wait, so they all run at once."""
    with ThreadPoolExecutor(len(CASES)) as pool:
        yield {name: pool.submit(check, weir, toy, only) for name, (toy, only, _) in CASES.items()}


@pytest.mark.parametrize("name", CASES)
def test_verdict(runs, name):
    *others, last = runs[name].result()
    assert last["verdict"] in CASES[name][2].split("|"), last
    assert all(other["verdict"] != "fail" for other in others), others
