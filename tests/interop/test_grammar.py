"""Constrained output against jsonschema and Python's regular expressions."""

import base64
import collections
import datetime
import decimal
import enum
import itertools
import json
import os
import random
import re
import subprocess
import uuid
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import openai
import pydantic
import pytest

UNSATISFIABLE = "found no value"


@pytest.fixture(scope="session")
def grammars(build):
    """grammars(cases, walks) gives grammar_driver.c's reply to each pair of a schema and texts."""

    def ask(cases, walks):
        lines = "".join(
            json.dumps({"schema": schema, "walks": walks, "texts": texts}) + "\n"
            for schema, texts in cases
        )
        program = build / "tests" / "interop" / "grammar_driver"
        done = subprocess.run([program], input=lines.encode(), stdout=subprocess.PIPE, check=True)
        replies = [json.loads(line) for line in done.stdout.splitlines()]
        assert len(replies) == len(cases)
        return replies

    return ask


def assert_walks_are_valid(schema, reply, format_checker=None):
    validator = jsonschema.Draft202012Validator(schema, format_checker=format_checker)
    assert reply["walks"], schema
    for walk in reply["walks"]:
        text = base64.b64decode(walk).decode()
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()  # no half pair, no infinity
        assert validator.is_valid(value), (schema, text)


def spellings(value):
    """Properties must come in the schema's order, so a value is tried in every order."""
    if isinstance(value, dict):
        for names in itertools.islice(itertools.permutations(value), 120):
            for parts in itertools.product(*(spellings(value[name]) for name in names)):
                keys = (json.dumps(name, ensure_ascii=False) for name in names)
                members = (f"{key}: {part}" for key, part in zip(keys, parts, strict=True))
                yield "{" + ", ".join(members) + "}"
    elif isinstance(value, list):
        for parts in itertools.product(*map(spellings, value)):
            yield "[" + ",".join(parts) + "]"
    elif isinstance(value, float) and value.is_integer():
        yield from (repr(value), str(int(value)))
    elif type(value) is int:
        yield from (str(value), f"{value}.0")
    else:
        yield json.dumps(value, ensure_ascii=False)


def accepted_values(grammars, cases, walks):
    """For pairs of a schema and values: each reply, and whether any spelling of each is taken."""
    spelt = [[list(spellings(value)) for value in values] for _, values in cases]
    requests = [(case[0], sum(texts, [])) for case, texts in zip(cases, spelt, strict=True)]
    for texts, reply in zip(spelt, grammars(requests, walks), strict=True):
        verdicts = iter(reply.get("accepted", []))
        yield reply, [any(list(itertools.islice(verdicts, len(each)))) for each in texts]


def test_the_json_schema_test_suite(grammars):
    """Run with -s to see how many schemas are accepted, and why the others are not."""
    if "WEIR_TEST_DATA" not in os.environ:
        pytest.skip("needs WEIR_TEST_DATA")
    paths = sorted(Path(os.environ["WEIR_TEST_DATA"], "json-schema").glob("*.json"))
    groups = [(path.stem, group) for path in paths for group in json.loads(path.read_bytes())]
    cases = [(group["schema"], [test["data"] for test in group["tests"]]) for _, group in groups]
    counts = collections.Counter()
    for (name, group), (reply, taken) in zip(
        groups, accepted_values(grammars, cases, walks=50), strict=True
    ):
        valid = [test["valid"] for test in group["tests"]]
        if UNSATISFIABLE in reply.get("error", ""):
            counts["no value"] += 1
            assert not any(valid), group
        elif "error" in reply:
            counts[reply["error"].split(" at #")[0]] += 1
        else:
            counts.update(accepted=1, walks=len(reply["walks"]), instances=len(valid))
            assert_walks_are_valid(group["schema"], reply)
            if name in ("format", "vocabulary"):  # where we demand more than a validator does
                assert all(is_valid for is_valid, t in zip(valid, taken, strict=True) if t), group
            else:
                assert taken == valid, group
    print(len(groups), "schemas:", counts.most_common())
    assert counts["accepted"] >= 164


NAMES = ["a", "b", "ab", "", "é\n"]
NUMBERS = [0, 1, -1, 2, 9, 10, 99, 100, -25, 1234, 0.5, -0.5, 0.1, 0.25, 9.99, 10.01, -0.001, 1e15]
STRINGS = ["", "a", "ab", "abab", "b1", "水", "🙂🙂", 'q"\\', "\x00\n"]
TYPES = ["null", "boolean", "integer", "number", "string", "array", "object"]


def random_value(source, depth=0):
    kind = source.randrange(5 if depth < 2 else 3)
    if kind == 3:
        return [random_value(source, depth + 1) for _ in range(source.randrange(4))]
    if kind == 4:
        names = source.sample(NAMES, source.randrange(3))
        return {name: random_value(source, depth + 1) for name in names}
    return source.choice([[None, True, False], NUMBERS, STRINGS][kind])


def random_schema(source, depth=0):
    def inner():
        return {"$ref": "#"} if source.random() < 0.1 else random_schema(source, depth + 1)

    def several():
        return [random_schema(source, depth + 1) for _ in range(source.randint(1, 3))]

    makers = {
        "type": lambda: source.sample(TYPES, source.randint(1, 3)),
        "enum": lambda: [random_value(source) for _ in range(6)],
        "pattern": lambda: "^(ab)*$|1",
        "multipleOf": lambda: 3,
        "propertyNames": lambda: source.choice(
            [{"enum": source.sample(NAMES, 3)}, {"pattern": "^a"}, {"maxLength": 1}, False]
        ),
        "required": lambda: source.sample(NAMES, source.randint(1, 2)),
    }
    for name in ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]:
        makers[name] = lambda: source.choice(NUMBERS)
    for name in ["minLength", "maxLength", "minItems", "maxItems"]:
        makers[name] = lambda: source.randrange(5)
    if depth < 2:
        makers |= dict.fromkeys(["items", "additionalProperties"], inner)
        makers |= dict.fromkeys(["anyOf", "allOf", "oneOf", "prefixItems"], several)
        makers["properties"] = lambda: {name: inner() for name in source.sample(NAMES, 2)}
    if depth > 0 and source.random() < 0.1:
        return source.random() < 0.5
    names = source.sample(sorted(makers), source.randint(1, 5))
    return {name: makers[name]() for name in names + ["type"] * source.randrange(2)}


def test_random_schemas_take_exactly_the_valid_values(grammars):
    source = random.Random(1)
    cases = [(random_schema(source), [random_value(source) for _ in range(30)]) for _ in range(800)]
    compiled = 0
    for (schema, values), (reply, taken) in zip(
        cases, accepted_values(grammars, cases, walks=8), strict=True
    ):
        if re.search("'oneOf'|propertyNames may", reply.get("error", "")):
            continue
        validator = jsonschema.Draft202012Validator(schema)
        for value, is_taken in zip(values, taken, strict=True):
            assert is_taken == validator.is_valid(value), json.dumps([schema, value])
        if UNSATISFIABLE not in reply.get("error", ""):
            compiled += 1
            assert_walks_are_valid(schema, reply)
    assert compiled > len(cases) / 2


def test_bounds_hold_after_rounding(grammars):
    bounds = [0, 0.1, 1, 1 / 3, 5e-324, 1e-7, 2**53, 2**63 - 1, 1e23, 123456.789, 1e300]
    schemas = [
        {"type": kind, low: bound, high: bound + 2 * max(1, bound / 1e15)}
        for bound, kind in itertools.product(bounds, ["number", "integer"])
        for low, high in [("exclusiveMinimum", "maximum"), ("minimum", "exclusiveMaximum")]
    ] + [
        {"type": "number", keyword: sign * bound}
        for bound, sign in itertools.product(bounds, [1, -1])
        for keyword in ["minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"]
    ]
    near = [f"{d}.{f * 25}" for d in ["0", "1", "-0", "-1"] for f in "039"]
    near += [
        str(sign * (n + d)) for n in [2**53, 2**63, 10**23] for d in (-2, 0, 1) for sign in (1, -1)
    ]
    replies = grammars([(schema, near) for schema in schemas], walks=20)
    for schema, reply in zip(schemas, replies, strict=True):
        assert_walks_are_valid(schema, reply)
        for text in itertools.compress(near, reply["accepted"]):
            jsonschema.validate(json.loads(text), schema)


def random_pattern(source, depth=0):
    atoms = [
        "a",
        "b",
        "1",
        r"\d",
        r"\w",
        r"\s",
        r"\S",
        r"\D",
        ".",
        "[a-b]",
        "[^a]",
        r"[^\W1]",
        r"\.",
    ]
    parts = []
    for _ in range(source.randint(1, 3)):
        nested = depth < 2 and source.random() < 0.3
        atom = f"({random_pattern(source, depth + 1)})" if nested else source.choice(atoms)
        parts.append(atom + source.choice(["", "", "", "*", "+?", "?", "{2}", "{1,2}", "{2,}"]))
    pattern = source.choice(["", "^"]) + "".join(parts) + source.choice(["", "$"])
    return pattern + (f"|{random_pattern(source, depth + 1)}" if source.random() < 0.2 else "")


def random_lookahead(source):
    return f"^(?{source.choice('=!')}{random_pattern(source, 1)})({random_pattern(source, 1)})"


@pytest.mark.parametrize(("make", "least"), [(random_pattern, 210), (random_lookahead, 100)])
def test_random_patterns_match_as_in_python(grammars, make, least):
    source = random.Random(2)
    words = ["".join(word) for n in range(5) for word in itertools.product("ab1 .", repeat=n)]
    schemas = [
        {"type": "string", "pattern": make(source), "minLength": source.randrange(4)}
        | {"maxLength": source.choice([3, 8, 12])}
        for _ in range(300)
    ]
    texts = [json.dumps(word) for word in words]
    compiled = 0
    for schema, reply in zip(schemas, grammars([(s, texts) for s in schemas], 10), strict=True):
        expected = [
            schema["minLength"] <= len(word) <= schema["maxLength"]
            and re.search(schema["pattern"], word) is not None
            for word in words
        ]
        if "error" not in reply:
            compiled += 1
            assert reply["accepted"] == expected, schema
            assert_walks_are_valid(schema, reply)
        elif "too complex" not in reply["error"]:
            assert UNSATISFIABLE in reply["error"] and not any(expected), (schema, reply)
    assert compiled > least


class Side(enum.Enum):
    LEFT = "left"
    RIGHT = "right"


class Sluice(pydantic.BaseModel):
    kind: Literal["sluice"] = "sluice"


class Fork(pydantic.BaseModel):
    kind: Literal["fork"] = "fork"
    branches: dict[Side, "Fork | None"] = {}


class Survey(pydantic.BaseModel):
    """What pydantic makes of its usual types."""

    key: uuid.UUID
    day: datetime.date
    side: Side = pydantic.Field(Side.LEFT, description="Looking downstream")
    part: Annotated[Sluice | Fork, pydantic.Field(discriminator="kind")]
    place: tuple[int, bool] | None = None
    width: int = pydantic.Field(multiple_of=5, gt=0, examples=[10])
    depths: dict[str, int]
    cost: Annotated[decimal.Decimal, pydantic.Field(max_digits=5, decimal_places=2)]


def test_the_schemas_of_real_clients(grammars):
    as_by_zod = {
        "record": {"type": "object", "propertyNames": {"type": "string"}},
        "optional": {"anyOf": [{"not": {}}, {"type": ["string", "null"], "nullable": True}]},
        "integer": {"type": "integer", "minimum": 1 - 2**53, "maximum": 2**53 - 1},
        "described": {"allOf": [{"$ref": "#/properties/integer"}], "description": "a"},
        "email": {"format": "email", "pattern": r"^(?!\.)(?!.*\.\.)[\w.]+@[a-z]+\.[a-z]{2,}$"},
    }
    schemas = [
        Survey.model_json_schema(),
        openai.pydantic_function_tool(Survey)["function"]["parameters"],
        {"type": "object", "properties": as_by_zod, "required": list(as_by_zod)},
    ]
    for schema, reply in zip(schemas, grammars([(s, []) for s in schemas], 50), strict=True):
        assert "error" not in reply
        assert_walks_are_valid(schema, reply)


def test_formats(grammars):
    """jsonschema checks some of them only if further packages are installed."""
    examples = {
        "date": ["2024-02-29", "2023-02-29"],
        "time": ["23:59:01.5+05:30", "24:00:00Z"],
        "date-time": ["1999-12-31T00:00:00Z", "1999-11-31T00:00:00Z"],
        "duration": ["P1Y2M3DT4H5M", "P1H"],
        "email": ["a.b+c@example.org", "a..b@example.org"],
        "hostname": ["a-b.example", "a-.example"],
        "ipv4": ["10.0.255.1", "10.0.256.1"],
        "ipv6": ["fe80::1:2", "1::2::3"],
        "uri": ["https://u@example.org:80/a%20b?c=d#e", "/relative"],
        "uuid": ["123e4567-e89b-12d3-a456-426614174000", "123e4567"],
    }
    cases = [
        ({"type": "string", "format": name}, [json.dumps(text) for text in texts])
        for name, texts in examples.items()
    ]
    for (schema, _), reply in zip(cases, grammars(cases, walks=200), strict=True):
        assert reply["accepted"] == [True, False], schema
        checked = schema["format"] in ("date", "email", "ipv4", "ipv6", "uuid")
        assert_walks_are_valid(schema, reply, jsonschema.FormatChecker() if checked else None)
