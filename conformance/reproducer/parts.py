"""The parts from which reproducers are put together.

A reproducer gets each import and definition that it uses, and those that they use, in this order.
Two blank lines part the definitions. python.c writes the constants, `canary` and `scenario`, for
which the ones here stand in. It finds the reader of an API as read_NAME, and the judge of a promise
or of a validator's rule as broken_NAME. A judge returns what is wrong, or "".
"""

import contextlib
import http.client
import json
import os
import re
import socket
import struct
import sys
import threading
import time
import urllib.parse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

MODEL = sys.argv[2]
HEADERS = {"Content-Type": os.environ["CONTENT_TYPE"]}
EXTRA_BODY: dict[str, Any] = {}
ROUNDS = 1
TIMEOUT = 1


def canary() -> "Request":
    raise NotImplementedError


def scenario() -> str:
    raise NotImplementedError


# The parts.


def filler(count: int, seed: int) -> str:
    words = "time year work life hand part case week home room fact book side kind head line"
    text = ""
    for _ in range(count):
        seed = (seed * 1103515245 + 12345) % 2**31
        text += words.split(" ")[(seed >> 16) % 16] + " "
    return text


def piece(request: "Request", percent: int, count: int) -> str:
    text = request.get("text")
    return json.dumps(text[len(text) * percent // 100 :][:count])[1:-1]


def raw(digits: str) -> str:
    return bytes.fromhex(digits).decode(errors="surrogateescape")


def merged(old: object, patch: object) -> object:
    if not (isinstance(old, dict) and isinstance(patch, dict)):
        return patch
    new = {**old, **{key: merged(old.get(key), value) for key, value in patch.items()}}
    return {key: value for key, value in new.items() if patch.get(key, 0) is not None}


def extended(body: str) -> str:
    with contextlib.suppress(ValueError):
        if isinstance(json.loads(body), dict):
            return json.dumps(merged(json.loads(body), EXTRA_BODY))
    return body


def connect() -> http.client.HTTPConnection:
    url = server_url()
    secure = url.scheme == "https"
    return (http.client.HTTPSConnection if secure else http.client.HTTPConnection)(url.netloc)


def server_url() -> urllib.parse.SplitResult:
    url = urllib.parse.urlsplit(sys.argv[1] if "://" in sys.argv[1] else "http://" + sys.argv[1])
    endpoint = r"(/v\d+)?(/chat/completions|/completions|/responses|/messages|/embeddings)?/*$"
    return url._replace(path=re.sub(endpoint, "", url.path, count=1))


def read_chat(event: dict[str, Any]) -> Iterator[tuple[int, str, Any]]:
    for choice in event.get("choices") or []:
        index, said = choice.get("index") or 0, choice.get("delta") or choice.get("message") or {}
        yield index, "text", said.get("content")
        yield index, "reasoning", said.get("reasoning_content") or said.get("reasoning")
        for call in said.get("tool_calls") or []:
            yield index, "calls", call.get("function", {}).get("name")
            yield index, "calls", call.get("function", {}).get("arguments")
        for entry in (choice.get("logprobs") or {}).get("content") or []:
            yield index, "logprobs", entry
        yield index, "finish", choice.get("finish_reason")
    yield 0, "usage", event.get("usage")


def read_completions(event: dict[str, Any]) -> Iterator[tuple[int, str, Any]]:
    for choice in event.get("choices") or []:
        index, logprobs = choice.get("index") or 0, choice.get("logprobs") or {}
        yield index, "text", choice.get("text")
        for at, token in enumerate(logprobs.get("tokens") or []):
            top = logprobs["top_logprobs"][at] if logprobs.get("top_logprobs") else None
            yield index, "logprobs", {"token": token, "top_logprobs": top}
        for entry in logprobs.get("content") or []:
            yield index, "logprobs", entry
        yield index, "finish", choice.get("finish_reason")
    yield 0, "usage", event.get("usage")


def read_responses(event: dict[str, Any]) -> Iterator[tuple[int, str, Any]]:
    kind, whole = event.get("type") or "", event.get("response") or event
    if kind.endswith(".delta"):
        member = "calls" if "_call" in kind else "reasoning" if "reasoning" in kind else "text"
        yield 0, member, event.get("delta")
        yield from ((0, "logprobs", entry) for entry in event.get("logprobs") or [])
    if kind == "response.output_item.added":
        yield 0, "calls", event["item"].get("name")
    for item in event.get("output") or []:
        yield 0, "calls", (item.get("name") or "") + (item.get("arguments") or "")
        for part in item.get("content") or item.get("summary") or []:
            yield 0, "reasoning" if item["type"] == "reasoning" else "text", part.get("text")
            yield from ((0, "logprobs", entry) for entry in part.get("logprobs") or [])
    if whole.get("status") in ("completed", "incomplete"):
        yield 0, "finish", "length" if whole["status"] == "incomplete" else "stop"
        yield 0, "usage", whole.get("usage")
    yield 0, "error", whole.get("error")


def read_messages(event: dict[str, Any]) -> Iterator[tuple[int, str, Any]]:
    delta = event.get("delta") or {}
    for block in [*(event.get("content") or []), event.get("content_block") or {}, delta]:
        yield 0, "text", block.get("text")
        yield 0, "reasoning", block.get("thinking")
        yield 0, "calls", block.get("name") or block.get("partial_json")
        yield 0, "calls", block.get("input") and json.dumps(block["input"], ensure_ascii=False)
    finish = (delta or event).get("stop_reason")
    yield 0, "finish", "length" if finish == "max_tokens" else finish
    yield 0, "usage", (event.get("message") or event).get("usage")


def read_triton(event: dict[str, Any]) -> Iterator[tuple[int, str, Any]]:
    yield 0, "text", event.get("text_output")
    yield 0, "finish", "none in this API"


def read_embeddings(event: dict[str, Any]) -> Iterator[tuple[int, str, Any]]:
    for item in event.get("data") or []:
        yield item.get("index") or 0, "text", str(item.get("embedding"))
        yield item.get("index") or 0, "finish", "none in this API"
    yield 0, "usage", event.get("usage")


@dataclass(eq=False)
class Request:
    """Once `after` returns, a thread sends `body` and reads the reply. At each point in `on`
    ("sent", a count of tokens, or "last token") it calls that function."""

    path: str
    read: Callable[[Any], Iterator[tuple[int, str, Any]]]
    body: Any
    after: Callable[[], None] = lambda: None
    on: dict[object, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    connection: Any = None
    patience = 120.0  # seconds without a token; main() fits it to the server's speed

    def __post_init__(self) -> None:
        self.status, self.tokens, self.seconds, self.problem, self.wire = 0, 0, 0.0, "", b""
        self.reached: set[object] = set()
        self.events: list[Any] = []
        self.parts: dict[tuple[int, str], list[Any]] = defaultdict(list)
        threading.Thread(target=self.run, daemon=True).start()

    def run(self) -> None:
        self.after()
        self.body = self.body() if callable(self.body) else self.body
        connection = self.connection or connect()
        connection.timeout, started = self.patience, time.monotonic()
        try:
            self.exchange(connection)
        except Exception as error:
            self.problem = self.problem or repr(error)
        if self.problem or not self.connection:
            connection.close()
        self.seconds = time.monotonic() - started
        self.reached.add("ended")

    def exchange(self, connection: http.client.HTTPConnection) -> None:
        url, headers = server_url(), {**HEADERS, **self.headers}
        path = url.path + self.path + (url.query and "?" + url.query)
        connection.request("POST", path, self.body.encode(errors="surrogateescape"), headers)
        self.socket, self.progressed = connection.sock, time.monotonic()
        self.reach("sent")
        with connection.getresponse() as response:
            self.status = response.status
            self.streams = "event-stream" in response.getheader("Content-Type", "")
            while not self.problem and (line := response.readline()):
                self.wire += line
                if self.streams and line.startswith(b"data:") and b"{" in line:
                    self.take(json.loads(line[5:]))
                if time.monotonic() - self.progressed > self.patience:
                    raise TimeoutError("no token came")
            if response.length:
                raise EOFError("the body was cut short")
        if self.status == 200 and not self.streams:
            self.take(json.loads(self.wire))

    def take(self, event: dict[str, Any]) -> None:
        self.events.append(event)
        parts = [part for part in [*self.read(event), (0, "error", event.get("error"))] if part[2]]
        for choice, member, value in parts:
            self.parts[choice, member].append(value)
        if any(member in ("text", "reasoning", "calls") for _, member, _ in parts):
            self.tokens, self.progressed = self.tokens + 1, time.monotonic()
            self.reach(self.tokens)
        if self.parts[0, "finish"]:
            self.reach("last token")

    def reach(self, point: object) -> None:
        self.reached.add(point)
        self.on.pop(point, lambda _: None)(self)

    def get(self, member: str, choice: int = 0) -> str:
        return "".join(map(str, self.parts[choice, member]))


def wait(point: object, *requests: Request, then: float = 0) -> None:
    while not all({point, "ended"} & request.reached for request in requests):
        time.sleep(0.001)
    time.sleep(then)


def leave(request: Request, how: int = socket.SHUT_RDWR) -> None:
    if "ended" not in request.reached:
        request.problem = "left"
        with contextlib.suppress(OSError):
            request.socket.shutdown(how)


def leave_with_reset(request: Request) -> None:
    with contextlib.suppress(OSError):
        request.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    leave(request, socket.SHUT_RD)


def later(
    moment: Callable[[], None], action: Callable[[Request], None], *requests: Request
) -> None:
    def act() -> None:
        moment()
        for request in requests:
            wait("sent", request)
            action(request)

    threading.Thread(target=act, daemon=True).start()


def stop_reading(request: Request, seconds: float) -> None:
    time.sleep(seconds)
    request.progressed = time.monotonic()


def asked(request: Request) -> dict[str, Any]:
    body = json.loads(request.body)
    names = ("max_completion_tokens", "max_output_tokens", "max_tokens")
    return {**body, "cap": next((body[name] for name in names if body.get(name)), 0)}


def usage(request: Request) -> tuple[Any, Any]:
    counts = {name: value for part in request.parts[0, "usage"] for name, value in part.items()}
    cached = counts.get("cache_read_input_tokens") or 0
    prompt = counts.get("prompt_tokens", counts.get("input_tokens"))
    return prompt and prompt + cached, counts.get("completion_tokens", counts.get("output_tokens"))


def choices(*requests: Request) -> list[int]:
    return sorted({choice for request in requests for choice, _ in request.parts})


def unanswered(request: Request) -> str:
    if 400 <= request.status < 500 or request.status in (503, 529) or request.problem == "left":
        return ""
    if request.problem:
        return f"after HTTP status {request.status or None} came {request.problem}"
    if request.status != 200 or request.get("error"):
        return f"HTTP {request.status}: {request.get('error') or request.wire[:300]!r}"
    return "" if request.get("finish") else "the reply ended with no finish reason"


def served(*requests: Request) -> bool:
    return all(each.status == 200 and not each.problem and each.get("finish") for each in requests)


def dead() -> str:
    for _ in range(5):
        request = canary()
        wait("ended", request)
        if served(request) or request.seconds >= request.patience:
            break
        time.sleep(0.5)
    cause = request.problem or f"HTTP {request.status}"
    return "" if served(request) else f"a request for a few tokens gets {cause}"


def member_of(request: Request, member: str, choice: int) -> Sequence[object]:
    if member == "usage":
        return usage(request)
    if member == "logprobs":
        return [entry.get("token") for entry in request.parts[choice, member]]
    if member == "finish":
        return request.parts[choice, member][-1:]
    text = request.get(member, choice).strip()
    return "".join(text.split()) if member == "calls" else text


def differs(member: str, request: Request, other: Request) -> str:
    for choice in choices(request, other) if served(request, other) else []:
        mine, theirs = member_of(request, member, choice), member_of(other, member, choice)
        if mine != theirs:
            return f"the {member} differs:\n  {theirs!r}\n  {mine!r}"
    return ""


def departs(member: str, request: Request, other: Request) -> str:
    mine, theirs = member_of(request, member, 0), member_of(other, member, 0)
    mine = mine.rstrip("\ufffd") if isinstance(mine, str) else mine
    if served(request, other) and mine != theirs[: len(mine)]:
        return f"the shorter {member} is not the start of the longer:\n  {theirs!r}\n  {mine!r}"
    return ""


def unchanged(member: str, request: Request, other: Request) -> str:
    if served(request, other) and not differs(member, request, other):
        return f"the {member} did not change: {request.get(member)!r}"
    return ""


def slower(request: Request, other: Request) -> str:
    if request.seconds > 2.5 * other.seconds + 1:
        return f"it took {request.seconds:.2f} s, against {other.seconds:.2f} s"
    return unanswered(request)


def cannot_judge(request: Request) -> str:
    print(f"HTTP {request.status} {request.problem} {request.wire[-4000:]!r}")
    raise RuntimeError("this script cannot judge such a fault: read the reply above")


def broken_cap(request: Request) -> str:
    body, tokens = asked(request), usage(request)[1] or request.tokens
    if 0 < body["cap"] * len(choices(request)) < tokens:
        return f"{tokens} tokens came under a cap of {body['cap']}"
    return ""


def broken_stop(request: Request) -> str:
    stops = asked(request).get("stop") or asked(request).get("stop_sequences") or []
    for stop in [stops] if isinstance(stops, str) else stops:
        for text in (request.get("text", choice) for choice in choices(request)):
            if stop and stop in text:
                return f"the stop string {stop!r} is in the answer {text!r}"
    return ""


def broken_json(request: Request) -> str:
    text = request.get("text")
    if request.get("finish").endswith("length"):
        return "" if text.lstrip()[:1] in '{["-0123456789tfn' else f"no JSON starts {text!r}"
    with contextlib.suppress(ValueError):
        json.loads(text)
        return ""
    return "" if request.get("calls") else f"the answer is not JSON: {text!r}"


def broken_tool_call(request: Request) -> str:
    if request.get("calls") or request.get("finish").endswith("length"):
        return ""
    return f"a tool call was required, and the answer is {request.get('text')!r}"


def broken_no_tool_call(request: Request) -> str:
    return request.get("calls") and f"tools were forbidden, and it calls {request.get('calls')!r}"


def broken_logprobs(request: Request) -> str:
    return "" if request.parts[0, "logprobs"] or not request.tokens else "no logprobs came"


def broken_top_logprobs(request: Request) -> str:
    wanted = asked(request).get("top_logprobs") or int(asked(request).get("logprobs") or 0)
    counts = [len(entry.get("top_logprobs") or []) for entry in request.parts[0, "logprobs"]]
    if counts and not wanted <= max(counts) <= wanted + 1:
        return f"{wanted} alternatives were asked for, and these many came: {counts}"
    return broken_logprobs(request)


def broken_min_tokens(request: Request) -> str:
    body, tokens = asked(request), usage(request)[1] or request.tokens
    if tokens < min(body["min_tokens"], body["cap"] or body["min_tokens"]):
        return f"only {tokens} tokens came, with min_tokens {body['min_tokens']}"
    return ""


def broken_ignore_eos(request: Request) -> str:
    finish = request.get("finish")
    return "" if finish.endswith("length") else f"the answer ended early, with {finish!r}"


def broken_echo(request: Request) -> str:
    text = request.get("text")
    return "" if asked(request)["prompt"] in text else f"the prompt is not echoed in {text!r}"


def broken_usage(request: Request) -> str:
    return "" if usage(request)[1] is not None else "no usage came"


def broken_usage_count(request: Request) -> str:
    prompt, answer = usage(request)
    total = request.parts[0, "usage"][-1].get("total_tokens") if answer is not None else None
    if answer is not None and answer < request.tokens:
        return f"usage counts {answer} tokens, but {request.tokens} pieces of text came"
    if total is not None and total != prompt + answer:
        return f"usage has {prompt} and {answer} tokens, and a total of {total}"
    return broken_cap(request)


def broken_finish(request: Request) -> str:
    cap, tokens, finish = asked(request)["cap"], usage(request)[1], request.get("finish")
    is_known = cap and tokens is not None and len(choices(request)) == 1
    if is_known and (tokens >= cap) != finish.endswith("length"):
        return f"after {tokens} tokens under a cap of {cap}, the finish is {finish!r}"
    return ""


def broken_varied(request: Request) -> str:
    texts = [request.get("text", choice) for choice in choices(request)]
    return f"every sampled choice is {texts[0]!r}" if len(set(texts)) == 1 < len(texts) else ""


def broken_id(request: Request, other: Request) -> str:
    mine, theirs = (each.events[0].get("id") for each in (request, other))
    return f"two replies have the id {mine!r}" if mine and mine == theirs else ""


def broken_unicode(request: Request) -> str:
    text = request.get("reasoning") + request.get("text")
    return f"the answer has U+FFFD: {text!r}" if "\ufffd" in text.rstrip("\ufffd") else ""


def broken_special_token(request: Request) -> str:
    found = re.search(r"<\|\w+\|>|</s>|<end_of_turn>", request.get("text"))
    return f"the answer has {found[0]!r}" if found else ""


def broken_stream_ending(request: Request) -> str:
    is_whole = re.search(rb"\[DONE\]|message_stop|response\.(in)?complete", request.wire)
    is_cut = request.status == 200 and request.streams and not is_whole
    return unanswered(request) or ("the stream has no closing event" if is_cut else "")


def broken_stream_json(request: Request) -> str:
    return unanswered(request)


def broken_stream_no_error(request: Request) -> str:
    return request.get("error") and f"HTTP {request.status} carries {request.get('error')}"


def broken_stream_characters(request: Request) -> str:
    is_text = request.wire.decode(errors="ignore").encode() == request.wire
    return broken_unicode(request) if is_text else "the reply is not UTF-8"


def broken_stream_framing(request: Request) -> str:
    if request.status == 200 and request.streams != bool(asked(request).get("stream")):
        return f"the Content-Type does not fit the request; the reply starts {request.wire[:200]!r}"
    lines = request.wire.splitlines() if request.status == 200 and request.streams else []
    odd = [line for line in lines if not re.match(rb"$|(data|event|id|retry|):", line)]
    return f"the stream has the line {odd[0]!r}" if odd else ""


def broken_order_events(request: Request) -> str:
    finished = set()
    for choice, member, value in (part for event in request.events for part in request.read(event)):
        if value and choice in finished and member in ("text", "reasoning", "calls"):
            return f"{value!r} came after the finish reason"
        finished |= {choice} if value and member == "finish" else set()
    if served(request) and choices(request) != list(range(asked(request).get("n") or 1)):
        return f"the choices are numbered {choices(request)}"
    return ""


def broken_order_numbering(request: Request) -> str:
    numbers = [event.get("sequence_number") for event in request.events]
    if request.read.__name__.endswith("messages"):
        numbers = [event.get("index") for event in request.events if "content_block" in event]
    is_right = numbers == list(range(len(numbers))) or not request.streams
    return "" if is_right else f"the numbers are {numbers}"


def broken_order_lifecycle(request: Request) -> str:
    opened = set()
    for event in request.events if request.streams else []:
        kind, index = event["type"], event.get("output_index", event.get("index"))
        opened |= {index} if kind.endswith(("item.added", "block_start")) else set()
        if kind.endswith((".delta", "block_delta", "item.done", "block_stop")):
            if index is not None and index not in opened:
                return f"{kind} came for {index}, which is not open"
            opened -= {index} if not kind.endswith("delta") else set()
    return f"{opened} never closed" if opened else ""


def broken_order_final_text(request: Request) -> str:
    done = [each["text"] for each in request.events if each["type"].endswith("output_text.done")]
    if "".join(done) != request.get("text"):
        return f"the deltas are {request.get('text')!r}, and the final text {done!r}"
    return ""


def broken_api_token_caps(request: Request) -> str:
    return broken_cap(request)


def broken_api_usage(request: Request) -> str:
    return broken_usage_count(request)


def broken_api_finish_reason(request: Request) -> str:
    return broken_finish(request)


def main() -> int:
    if len(sys.argv) < 2:
        raise RuntimeError(f"usage: {sys.argv[0]} URL [MODEL]")
    if dead():
        raise RuntimeError("the server answers nothing to begin with: " + dead())
    lone = canary()
    wait("ended", lone)
    Request.patience = max(TIMEOUT, 100 * lone.seconds)
    for _ in range(ROUNDS):
        if fault := scenario():
            print("The fault is there:", fault)
            return 1
    print("The fault did not show.")
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Exception as error:
        print("No verdict:", error, file=sys.stderr)
        sys.exit(3)
