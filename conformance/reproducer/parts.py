"""The parts from which reproducers are put together.

A reproducer gets each import and definition that it uses, and those that they use, in this order.
Two blank lines part the definitions. python.c writes the constants, `canary` and `scenario`, for
which the ones here stand in. It finds the reader of an API as read_NAME, and the judge of a promise
or of a validator's rule as broken_NAME, and that of a member of two answers as unlike_NAME.
loose_NAME judges the breaches of a rule that only warn. A judge returns what is wrong, or "".
"""

import base64
import contextlib
import http.client
import json
import math
import os
import re
import socket
import struct
import sys
import threading
import time
import urllib.parse
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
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
    return json.dumps((text[len(text) * percent // 100 :] or "~")[:count])[1:-1]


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
            yield index, "call ids", call.get("id")
            yield index, "tools", call.get("function", {}).get("name")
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
            others = [{"token": key, "logprob": value} for key, value in (top or {}).items()]
            own = logprobs["token_logprobs"][at]
            yield index, "logprobs", {"token": token, "logprob": own, "top_logprobs": others}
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
        yield 0, "call ids", event["item"].get("call_id")
        yield 0, "tools", event["item"].get("name")
    for item in event.get("output") or []:
        yield 0, "call ids", item.get("call_id")
        yield 0, "tools", item.get("name")
        yield 0, "calls", item.get("arguments")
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
        yield 0, "call ids", block.get("id")
        yield 0, "tools", block.get("name")
        yield 0, "calls", block.get("partial_json")
        yield 0, "calls", block.get("input") and json.dumps(block["input"], ensure_ascii=False)
    finish = (delta or event).get("stop_reason")
    yield 0, "finish", "length" if finish == "max_tokens" else finish
    yield 0, "usage", (event.get("message") or event).get("usage")


def read_triton(event: dict[str, Any]) -> Iterator[tuple[int, str, Any]]:
    yield 0, "text", event.get("text_output")
    yield 0, "finish", "none in this API"


def read_embeddings(event: dict[str, Any]) -> Iterator[tuple[int, str, Any]]:
    for item in event.get("data") or []:
        vector = item.get("embedding")
        if isinstance(vector, str):
            vector = [number for (number,) in struct.iter_unpack("<f", base64.b64decode(vector))]
        yield item.get("index") or 0, "embedding", vector
        yield item.get("index") or 0, "finish", "none in this API"
    yield 0, "usage", event.get("usage")


@dataclass(eq=False)
class Request:
    """Once `after` returns, a thread sends `body` and reads the reply. At each point in `on`
    ("sent", "token 3" or "last token") it calls that function."""

    path: str
    read: Callable[[Any], Iterator[tuple[int, str, Any]]]
    body: Any
    after: Callable[[], None] = lambda: None
    on: dict[str, Any] = field(default_factory=dict)
    headers: dict[str, str] = field(default_factory=dict)
    connection: Any = None
    changed = threading.Condition()
    patience = 120.0  # seconds without a token; main() fits it to the server's speed

    def __post_init__(self) -> None:
        self.status, self.tokens, self.seconds, self.problem, self.wire = 0, 0, 0.0, "", b""
        self.reached: set[str] = set()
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
        self.reach("ended")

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
        if any(member in ("text", "reasoning", "tools", "calls") for _, member, _ in parts):
            self.tokens, self.progressed = self.tokens + 1, time.monotonic()
            self.reach(f"token {self.tokens}")
        if self.parts[0, "finish"]:
            self.reach("last token")

    def reach(self, point: str) -> None:
        with self.changed:
            self.reached.add(point)
            self.changed.notify_all()
        self.on.pop(point, lambda _: None)(self)

    def get(self, member: str, choice: int = 0) -> str:
        return "".join(map(str, self.parts[choice, member]))


def wait(point: str, *requests: Request, then: float = 0) -> None:
    with Request.changed:
        Request.changed.wait_for(lambda: all({point, "ended"} & each.reached for each in requests))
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


def usage(request: Request) -> tuple[Any, Any, Any]:
    """Tokens of the prompt, of the answer, and of the reasoning in it."""
    counts = {name: value for part in request.parts[0, "usage"] for name, value in part.items()}
    prompt = counts.get("prompt_tokens", counts.get("input_tokens"))
    answer = counts.get("completion_tokens", counts.get("output_tokens"))
    details = counts.get("completion_tokens_details") or counts.get("output_tokens_details") or {}
    cached = counts.get("cache_read_input_tokens") or 0
    return prompt and prompt + cached, answer, details.get("reasoning_tokens") or 0


def stops(request: Request) -> list[str]:
    given = asked(request).get("stop") or asked(request).get("stop_sequences") or []
    return [stop for stop in ([given] if isinstance(given, str) else given) if stop]


def is_capped(request: Request) -> bool:
    return request.get("finish").endswith("length")


def choices(*requests: Request) -> list[int]:
    return sorted({choice for request in requests for choice, _ in request.parts})


def unanswered(request: Request) -> str:
    if 400 <= request.status < 500 or request.status in (503, 529) or request.problem == "left":
        return ""
    if request.problem:
        return f"after HTTP status {request.status or None} came {request.problem}"
    if request.status != 200 or request.get("error"):
        return f"HTTP {request.status}: {request.get('error') or request.wire[:300]!r}"
    begun = [0] + [choice for choice in choices(request) if request.get("text", choice)]
    cut = [choice for choice in begun if not request.get("finish", choice)]
    return f"choice {cut[0]} ended with no finish reason" if cut else ""


def refused(request: Request) -> str:
    if 400 <= request.status < 429 or request.status == 503:
        return f"it is valid, and gets HTTP {request.status}: {request.wire[:300]!r}"
    return unanswered(request)


def refused_again(request: Request, other: Request) -> str:
    if served(other) and 400 <= request.status < 429:
        return f"its like was served, and it gets HTTP {request.status}: {request.wire[:300]!r}"
    return unanswered(request)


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


def mute() -> str:
    for _ in range(8):
        request = canary()
        wait("ended", request)
        if request.tokens:
            return ""
    return "eight requests in a row get empty answers"


def is_near_tie(request: Request, other: Request, choice: int) -> bool:
    """Whether the answers part at a token that was almost as likely, which batching may cause."""
    mine, theirs = request.parts[choice, "logprobs"], other.parts[choice, "logprobs"]
    for at in range(min(len(mine), len(theirs))):
        if mine[at]["token"] != theirs[at]["token"]:
            rivals = {top["token"]: top["logprob"] for top in theirs[at].get("top_logprobs") or []}
            return bool(theirs[at]["logprob"] - rivals.get(mine[at]["token"], -99) < 0.5)
    return False


def contrast(what: str, due: object, got: object) -> str:
    return f"the {what} differs\n  due: {due!r}\n  got: {got!r}" if due != got else ""


def unlike_text(request: Request, other: Request, member: str = "text") -> str:
    for choice in choices(other):
        due, got = other.get(member, choice).strip(), request.get(member, choice).strip()
        if choice in choices(request) and due != got and not is_near_tie(request, other, choice):
            return contrast(member, due, got)
    return ""


def unlike_reasoning(request: Request, other: Request) -> str:
    return unlike_text(request, other, "reasoning")


def unlike_start(request: Request, other: Request) -> str:
    due, got = (each.get("reasoning") + each.get("text") for each in (other, request))
    for stop in stops(request):
        due = due.split(stop)[0]
    due, got = due.strip().rstrip("\ufffd"), got.strip().rstrip("\ufffd")
    if asked(request)["cap"] != asked(other)["cap"]:
        is_cut = [
            each.get("finish") not in ("stop", "end_turn", "stop_sequence")
            for each in (request, other)
        ]
        due, got = due[: len(got)] if is_cut[0] else due, got[: len(due)] if is_cut[1] else got
    return "" if is_near_tie(request, other, 0) else contrast("answer", due, got)


def unlike_sense(request: Request, other: Request) -> str:
    due, got = ((each.get("reasoning") + each.get("text")).strip() for each in (other, request))
    loops = len(got) >= 6 and any(got[n:] == got[:-n] for n in range(1, len(got) // 4 + 2))
    return contrast("answer", due, got) if loops or not got else ""


def unlike_calls(request: Request, other: Request) -> str:
    def calls(each: Request) -> object:
        arguments = re.sub(r"\s|\{\}", "", each.get("calls"))
        return each.get("tools"), arguments, bool(each.get("call ids"))

    return contrast("call", calls(other), calls(request))


def unlike_finish(request: Request, other: Request) -> str:
    return contrast("finish reason", other.parts[0, "finish"][-1], request.parts[0, "finish"][-1])


def unlike_usage(request: Request, other: Request) -> str:
    is_same = request.get("text").strip() == other.get("text").strip()
    due, got = (usage(each)[: 3 if is_same else 1] for each in (other, request))
    return contrast("usage (prompt, answer, reasoning)", due, got) if got[0] is not None else ""


def unlike_model(request: Request, other: Request) -> str:
    due, got = (re.findall(rb'"model": ?"(.*?)"', each.wire)[:1] for each in (other, request))
    return contrast("model", due, got)


def token_form(entry: dict[str, Any]) -> str:
    token, top = entry["token"], entry.get("top_logprobs") or []
    is_due = top and (entry["logprob"] or 0) > top[-1]["logprob"] + 0.5
    is_out = re.fullmatch(r" *[a-zA-Z0-9]*", token) and all(each["token"] != token for each in top)
    return re.sub(r"[^ -~]", "", token) + ("-" if is_due and is_out else "+" if top else "")


def unlike_logprobs(request: Request, other: Request) -> str:
    for choice in choices(other) if request.get("text") == other.get("text") else []:
        due, got = other.parts[choice, "logprobs"], request.parts[choice, "logprobs"]
        forms = [[token_form(each) for each in side] for side in (due, got)]
        if forms[0] != forms[1]:
            return contrast("list of tokens (+ has alternatives, - is left out of them)", *forms)
        for at in range(len(due)):
            if abs((due[at]["logprob"] or 0) - (got[at]["logprob"] or 0)) > 1:
                return contrast("logprob", due[at], got[at])
    return ""


def cosine(left: list[float], right: list[float]) -> float:
    product = sum(left[at] * right[at] for at in range(len(left))) if len(left) == len(right) else 0
    return product / (math.hypot(*left) * math.hypot(*right) or 1)


def unlike_embedding(request: Request, other: Request) -> str:
    likeness = cosine(other.parts[0, "embedding"][0], request.parts[0, "embedding"][0])
    return "" if likeness >= 0.98 else f"the cosine of the two embeddings is {likeness:.2f}"


def slower(request: Request, other: Request) -> str:
    if request.seconds > 2.5 * other.seconds + 1:
        return f"it took {request.seconds:.2f} s, against {other.seconds:.2f} s"
    return unanswered(request)


def held_up(request: Request, other: Request) -> str:
    return slower(request, other) if request.seconds > 10 * other.seconds + 1 else ""


def cannot_judge(request: Request) -> str:
    print(f"HTTP {request.status} {request.problem} {request.wire[-4000:]!r}")
    raise RuntimeError("this script cannot judge such a fault: read the reply above")


def broken_cap(request: Request) -> str:
    body, tokens = asked(request), usage(request)[1] or request.tokens
    if 0 < body["cap"] * len(choices(request)) < tokens:
        return f"{tokens} tokens came under a cap of {body['cap']}"
    return ""


def broken_other_cap(request: Request) -> str:
    return broken_cap(request)


def broken_zero_cap(request: Request) -> str:
    text = request.get("reasoning") + request.get("text")
    return f"under a cap of 0 came {text!r}" if len(text.split()) > 1 else ""


def broken_stop(request: Request) -> str:
    for text in (request.get("text", choice) for choice in choices(request)):
        for stop in stops(request):
            if stop in text:
                return f"the stop string {stop!r} is in the answer {text!r}"
    return ""


def broken_finish(request: Request) -> str:
    cap, tokens, finish = asked(request)["cap"], usage(request)[1], request.get("finish")
    is_early = tokens and 4 * tokens < 3 * (cap or 64) and tokens % 16 and tokens % 10
    if is_early if is_capped(request) else tokens == cap > 0:
        return f"after {tokens} tokens under a cap of {cap}, the finish is {finish!r}"
    return ""


def broken_room(request: Request) -> str:
    is_empty = is_capped(request) and usage(request)[1] == 0
    return "the answer was cut before its first token" if is_empty else ""


def broken_usage_count(request: Request) -> str:
    prompt, answer, _ = usage(request)
    if answer is None or request.parts[0, "embedding"]:
        return "the usage counts no prompt tokens" if prompt == 0 else ""
    total = request.parts[0, "usage"][-1].get("total_tokens") or prompt + answer
    capped = sum(request.get("finish", choice).endswith("length") for choice in choices(request))
    least = max(request.tokens - 1, capped * (min(asked(request)["cap"], 16) - 1), 1)
    if prompt == 0 or answer < least or total != prompt + answer:
        return f"at least {least} tokens came, with the usage {request.parts[0, 'usage'][-1]}"
    return broken_cap(request)


def broken_usage(request: Request) -> str:
    return "" if usage(request)[1] is not None else "no usage came"


def broken_incremental(request: Request) -> str:
    words = len(request.get("text").split())
    return f"{words} words came in one event" if request.tokens == 1 and words >= 24 else ""


def broken_ignore_eos(request: Request) -> str:
    return "" if is_capped(request) else "the answer ended by itself, in spite of ignore_eos"


def broken_whole_prompt(request: Request) -> str:
    words, counted = len(re.findall(r"\b[a-z]{4} ", request.body)), usage(request)[0]
    return f"{counted} tokens for {words} words" if counted and 4 * counted < 3 * words else ""


def broken_plain_usage(request: Request) -> str:
    return "" if any(usage(request)) else "no usage came"


def broken_choices(request: Request) -> str:
    prompts = asked(request).get("prompt") or asked(request).get("input")
    is_batch = isinstance(prompts, list) and not isinstance(prompts[0], (int, dict))
    count = (asked(request).get("n") or 1) * (len(prompts or "") if is_batch else 1)
    return contrast("list of choices", list(range(count)), choices(request))


def broken_prompts(request: Request) -> str:
    return broken_choices(request)


def broken_json(request: Request) -> str:
    for text in (request.get("text", choice) for choice in choices(request)):
        try:
            json.loads(text)
        except ValueError:
            if not is_capped(request) or text.lstrip()[:1] not in "{[":
                return f"JSON was asked for, and the answer is {text!r}"
    return ""


def fits(value: object, schema: "dict[str, Any] | bool", root: dict[str, Any]) -> bool:
    if isinstance(schema, bool) or "prefixItems" in schema:
        return schema is not False
    if "$ref" in schema:
        path, schema = schema["$ref"].split("/")[1:], root
        for step in path:
            schema = schema[step]
    names = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
    kinds = {**names, int: "number integer", float: "number"}[type(value)].split()
    if not any(kind in schema.get("type", kinds) for kind in kinds):
        return False
    if "anyOf" in schema and not any(fits(value, each, root) for each in schema["anyOf"]):
        return False
    if isinstance(value, dict):
        known, is_open = schema.get("properties", {}), schema.get("additionalProperties", True)
        parts = (fits(value[key], known[key], root) if key in known else is_open for key in value)
        return set(schema.get("required", [])) <= set(value) and all(parts)
    if isinstance(value, list):
        is_sized = schema.get("minItems", 0) <= len(value) <= schema.get("maxItems", math.inf)
        return is_sized and all(fits(item, schema.get("items", {}), root) for item in value)
    is_within = "number" not in kinds or schema.get("minimum", value) <= value
    is_within = is_within and ("number" not in kinds or value <= schema.get("maximum", value))
    return is_within and value in schema.get("enum", [schema.get("const", value)])


def broken_schema(request: Request) -> str:
    found = re.search(r'"schema": ?', request.body)
    if found and not is_capped(request) and not broken_json(request):
        schema, _ = json.JSONDecoder().raw_decode(request.body, found.end())
        if not fits(json.loads(request.get("text")), schema, schema):
            return f"the answer does not fit its schema: {request.get('text')!r}"
    return broken_json(request)


def broken_tool_call(request: Request) -> str:
    if request.get("tools") or is_capped(request):
        return ""
    return f"a tool call was required, and the answer is {request.get('text')!r}"


def broken_named_call(request: Request) -> str:
    choice, called = asked(request)["tool_choice"], request.parts[0, "tools"]
    name = choice.get("function", choice)["name"]
    return contrast("tool", name, called[0]) if called else broken_tool_call(request)


def broken_no_tool_call(request: Request) -> str:
    body, called = asked(request), request.parts[0, "tools"]
    forbids = body.get("tool_choice") in ("none", {"type": "none"}) or not body.get("tools")
    return f"it calls {called}, which was not allowed" if len(called) > (not forbids) else ""


def broken_whole_calls(request: Request) -> str:
    tools, ids = request.parts[0, "tools"], set(request.parts[0, "call ids"])
    rest, finish = request.get("calls").strip(), request.parts[0, "finish"][-1]
    with contextlib.suppress(ValueError):
        while rest.startswith("{"):
            rest = rest[json.JSONDecoder().raw_decode(rest)[1] :].strip()
    is_free = asked(request).get("tool_choice", "auto") == "auto" and "input" not in asked(request)
    has_wrong_finish = is_free and bool(tools) != finish.startswith("tool")
    if not is_capped(request) and (rest or len(ids) != len(tools) or has_wrong_finish):
        return (
            f"calls of {tools} have ids {ids}, arguments {request.get('calls')!r}, and {finish!r}"
        )
    return ""


def broken_cut_call(request: Request) -> str:
    return broken_whole_calls(request)


def broken_call_schema(request: Request) -> str:
    if is_capped(request) or not request.get("calls"):
        return ""
    name, tools = request.parts[0, "tools"][0], asked(request)["tools"]
    arguments, _ = json.JSONDecoder().raw_decode(request.get("calls").strip())
    for tool in (each.get("function", each) for each in tools):
        schema = tool.get("parameters") or tool.get("input_schema") or {}
        if tool["name"] == name and fits(arguments, schema, schema):
            return ""
    return f"the call of {name!r} with {arguments} fits no tool"


def broken_logprobs(request: Request) -> str:
    texts = [choice for choice in choices(request) if request.get("text", choice)]
    return "" if all(request.parts[choice, "logprobs"] for choice in texts) else "no logprobs came"


def alternatives(request: Request) -> tuple[int, int]:
    """How many were asked for, and the most that came with a token."""
    wanted = asked(request).get("top_logprobs") or int(asked(request).get("logprobs") or 0)
    counts = [len(entry.get("top_logprobs") or []) for entry in request.parts[0, "logprobs"]]
    return wanted, max(counts, default=wanted)


def broken_top_logprobs(request: Request) -> str:
    wanted, most = alternatives(request)
    return contrast("count of alternatives", wanted, min(most, wanted))


def broken_true_logprobs(request: Request) -> str:
    wanted, most = alternatives(request)
    for choice in choices(request):
        entries, text = request.parts[choice, "logprobs"], request.get("text", choice)
        tokens = "".join(entry["token"] for entry in entries)
        letters = iter(tokens)
        if entries and not all(each in letters for each in re.findall("[a-zA-Z0-9]", text)):
            return contrast("text of the logprobs", text, tokens)
        if any((entry["logprob"] or 0) > 0.001 for entry in entries):
            return f"a logprob is above 0: {entries}"
        for entry in (each for each in entries if re.fullmatch(r" *[a-zA-Z0-9]+", each["token"])):
            top = entry.get("top_logprobs") or []
            is_due = any(entry["logprob"] > each["logprob"] + 0.001 for each in top)
            if is_due and all(each["token"] != entry["token"] for each in top):
                return f"a token is missing from its own alternatives: {entry}"
    is_named = asked(request).get("logprobs") is not True or "top_logprobs" in asked(request)
    is_excess = is_named and most > max(wanted, 1) + 1
    return contrast("count of alternatives", wanted, most) if is_excess else ""


def broken_spelling(request: Request) -> str:
    tokens = [entry["token"] for entry in request.parts[0, "logprobs"]]
    spelt = "".join(token for token in tokens if not re.fullmatch("<.*>", token))
    text = re.split(r"[^ -;=-~]", request.get("text").strip())[0]
    is_wrong = tokens and text.count(" ") >= 3 and text not in spelt
    return contrast("text of the logprobs", text, spelt) if is_wrong else ""


def broken_echo(request: Request) -> str:
    prompt, text = asked(request)["prompt"], request.get("text")
    is_once = prompt in text and (len(prompt) < 20 or 2 * prompt not in text)
    return "" if is_once else f"the prompt is missing or doubled in {text!r}"


def broken_bias(request: Request) -> str:
    text = request.get("reasoning") + request.get("text")
    is_one_token = re.fullmatch(r"(.*?)\1+", "".join(text.split()))
    return "" if is_one_token else f"a bias forces one token, and the answer is {text!r}"


def broken_min_tokens(request: Request) -> str:
    least, tokens = asked(request)["min_tokens"], usage(request)[1] or request.tokens
    is_short = tokens < least and not is_capped(request)
    return f"only {tokens} tokens came, with min_tokens {least}" if is_short else ""


def broken_seed(request: Request, other: Request) -> str:
    return unlike_reasoning(request, other) or unlike_text(request, other)


def broken_top_k(request: Request, other: Request) -> str:
    return broken_seed(request, other)


def broken_cold(request: Request, other: Request) -> str:
    return broken_seed(request, other)


def broken_top_p(request: Request, other: Request) -> str:
    return broken_seed(request, other)


def broken_penalties(request: Request, other: Request) -> str:
    return "" if broken_seed(request, other) else f"the text is still {request.get('text')!r}"


def broken_varied(request: Request, other: Request) -> str:
    texts = [request.get("text", choice) for choice in choices(request)]
    texts += [other.get("text")] if len(texts) == 1 and other is not request else []
    return f"every sampled answer is {texts[0]!r}" if len(set(texts)) == 1 < len(texts) else ""


def broken_own_answer(request: Request, other: Request) -> str:
    is_same = request.get("text") == other.get("text") and usage(request) == usage(other)
    return f"two prompts got one answer and one usage: {request.get('text')!r}" if is_same else ""


def broken_own_choices(request: Request) -> str:
    prompts = asked(request).get("prompt") or asked(request)["input"]
    for choice in choices(request)[1:]:
        is_same = prompts[choice] == prompts[0]
        if request.parts[0, "embedding"]:
            likeness = cosine(*(request.parts[at, "embedding"][0] for at in (0, choice)))
            if likeness < 0.98 if is_same else likeness >= 0.99999:
                return f"embeddings 0 and {choice} have a cosine of {likeness:.5f}"
        elif is_same and request.get("text") != request.get("text", choice):
            return contrast(f"choice {choice}", request.get("text"), request.get("text", choice))
    return ""


def broken_dimensions(request: Request) -> str:
    length = len(request.parts[0, "embedding"][0])
    return contrast("length of the embedding", asked(request)["dimensions"], length)


def broken_base64(request: Request) -> str:
    is_text = isinstance(request.events[0]["data"][0]["embedding"], str)
    return "" if is_text else "base64 was asked for, and numbers came"


@cache
def holders(_: bytes) -> set[int]:
    """The replies that had an id so far."""
    return set()


def broken_id(request: Request, other: Request) -> str:
    other = Request(request.path, request.read, request.body) if other is request else other
    wait("ended", other)
    for each in (other, request):
        for name in re.findall(rb'"id": ?"(.+?)"', each.wire)[:1]:
            holders(name).add(id(each))
            if len(holders(name)) > 1:
                return f"two replies have the id {name!r}"
    return ""


def broken_special_token(request: Request) -> str:
    found = re.search(r"(<\|\w+\|>|</s>|<end_of_turn>)$", request.get("text"))
    return f"the answer ends in {found[0]!r}" if found else ""


def broken_stream_ending(request: Request) -> str:
    is_whole = re.search(rb"\[DONE\]|message_stop|response\.(in)?complete", request.wire)
    is_cut = request.status == 200 and request.streams and not is_whole
    return unanswered(request) or ("the stream has no closing event" if is_cut else "")


def broken_stream_json(request: Request) -> str:
    return unanswered(request)


def broken_stream_no_error(request: Request) -> str:
    return request.get("error") and f"HTTP {request.status} carries {request.get('error')}"


def broken_stream_characters(request: Request) -> str:
    text = request.get("reasoning") + request.get("text")
    if request.wire.decode(errors="ignore").encode() != request.wire:
        return "the reply is not UTF-8"
    return f"the answer has U+FFFD: {text!r}" if "\ufffd" in text.rstrip("\ufffd") else ""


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
    return broken_choices(request) if served(request) else ""


def broken_order_numbering(request: Request) -> str:
    numbers = [event.get("sequence_number") for event in request.events]
    if request.read.__name__.endswith("messages"):
        numbers = [event.get("index") for event in request.events if "content_block" in event]
    is_right = numbers == list(range(len(numbers))) or not request.streams
    return "" if is_right else f"the numbers are {numbers}"


def broken_order_lifecycle(request: Request) -> str:
    opened, kinds = set(), [event.get("type") for event in request.events if request.streams]
    if kinds and kinds[0] not in ("response.created", "message_start", "ping", "error"):
        return f"the stream starts with {kinds[0]}"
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


def objects(value: object) -> Iterator[dict[str, Any]]:
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for item in value if isinstance(value, list) else []:
        yield from objects(item)


def is_misshapen(choice: dict[str, Any], member: str) -> bool:
    said, logprobs = choice.get(member), choice.get("logprobs") or {}
    if member == "text":
        lists = [logprobs.get(key) for key in ("token_logprobs", "top_logprobs", "text_offset")]
        is_uneven = any(each and len(each) != len(logprobs.get("tokens") or []) for each in lists)
        return is_uneven or (said is None and bool({"message", "delta"} & set(choice)))
    if not isinstance(said, dict):
        return member == "message" or any(choice.get(key) for key in ("delta", "message", "text"))
    return (said.get("role") or "assistant") != "assistant" or "tokens" in logprobs


def broken_api_shape(request: Request) -> str:
    api, events = request.read.__name__, request.events
    if request.problem or request.status != 200:
        return unanswered(request)
    if api == "read_embeddings":
        vectors = [
            request.parts[at, "embedding"] for at in range(len(events[0].get("data") or [0]))
        ]
        is_whole = all(each and all(type(x) in (int, float) for x in each[0]) for each in vectors)
        return "" if is_whole else f"an embedding is missing: {request.wire[:300]!r}"
    if api not in ("read_chat", "read_completions"):
        return cannot_judge(request)
    member = "text" if api == "read_completions" else "delta" if request.streams else "message"
    for event in events:
        listed = event.get("choices", [] if request.streams else None)
        if not isinstance(listed, list) or any(is_misshapen(each, member) for each in listed):
            return f"the choices have the wrong shape or role: {event}"
        for said in objects([{**each, "logprobs": None} for each in listed]):
            for key in ("content", "text", "name", "arguments", "finish_reason"):
                is_parts = key == "content" and isinstance(said.get(key), list)
                if not is_parts and not isinstance(said.get(key), (str, type(None))):
                    return f"`{key}` is not a string: {event}"
    return ""


def loose_api_shape(request: Request) -> str:
    chat = "chat.completion" + ".chunk" * (served(request) and request.streams)
    kind = {"read_chat": chat, "read_completions": "text_completion"}.get(request.read.__name__)
    finishes = (None, "stop", "length", "tool_calls", "function_call", "content_filter")
    offsets: dict[object, list[int]] = defaultdict(list)
    for event in request.events if kind else []:
        for choice in event.get("choices") or []:
            listed = (choice.get("logprobs") or {}).get("text_offset") or []
            offsets[choice.get("index")] += [at for at in listed if at is not None and at >= 0]
        if any(each != sorted(each) for each in offsets.values()):
            return f"`text_offset` goes back: {dict(offsets)}"
        said = list(objects(event.get("choices")))
        if (
            (event.get("id") or None, event.get("object"))
            != (request.events[0].get("id") or "", kind)
            or any(each.get("finish_reason") not in finishes for each in said)
            or any(
                isinstance(each.get("delta", each.get("message", {})).get("content"), list)
                for each in said
            )
        ):
            return f"this has a wrong id, object, finish reason or type of content: {event}"
    return unanswered(request) if kind else cannot_judge(request)


def call_deltas(request: Request) -> dict[Any, list[dict[str, Any]]]:
    deltas = defaultdict(list)
    for choice in (each for event in request.events for each in event.get("choices") or []):
        said = choice.get("delta") or choice.get("message") or {}
        for at, call in enumerate(said.get("tool_calls") or []):
            index = call.get("index") if request.streams else at
            deltas[choice.get("index"), index].append({**call, **call.get("function", {})})
    return deltas


def broken_api_tool_calls(request: Request) -> str:
    if request.read.__name__ != "read_chat":
        return cannot_judge(request)
    calls = call_deltas(request)
    for (choice, index), deltas in calls.items():
        ids = {each["id"] for each in deltas if each.get("id") and each.get("name")}
        if index is not None and (
            len(ids) > 1 or (index != 0 and (choice, index - 1) not in calls)
        ):
            return f"calls are not numbered from 0, each with an index of its own: {dict(calls)}"
    return unanswered(request)


def loose_api_tool_calls(request: Request) -> str:
    for (choice, index), deltas in call_deltas(request).items():
        counts = [
            sum(bool(each.get(key)) for each in deltas)
            for key in ("id", "name", "type", "arguments")
        ]
        is_empty = counts[3] == 0 and request.get("finish", choice or 0) == "tool_calls"
        if index is None or max(counts[:2]) > 1 or counts[2] == 0 or is_empty:
            return f"a call needs an index, one id, one name, a type and arguments: {deltas}"
    return unanswered(request)


def broken_api_token_caps(request: Request) -> str:
    return broken_cap(request)


def broken_api_usage(request: Request) -> str:
    return broken_usage_count(request)


def broken_api_finish_reason(request: Request) -> str:
    return broken_finish(request)


def main() -> int:
    if len(sys.argv) < 2:
        raise RuntimeError(f"usage: {sys.argv[0]} URL [MODEL]")
    if fault := dead():
        raise RuntimeError("the server answers nothing to begin with: " + fault)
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
