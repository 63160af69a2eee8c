"""Records the JSON Schemas that pydantic and zod write, each with a value that its library takes.

python record.py          # rewrites libraries.jsonl; needs npm, which fetches zod
python record.py judge    # reads lines of [name, text], and prints those that pydantic refuses
"""

import collections
import datetime
import decimal
import enum
import fractions
import ipaddress
import json
import pathlib
import re
import subprocess
import sys
import tempfile
import uuid
from typing import Annotated, Any, Literal, NamedTuple

import pydantic as p
from typing_extensions import TypedDict

ZOD = ["zod@4.6.7", "zod-to-json-schema@3.25.2"]


class Colour(enum.StrEnum):
    RED = "red"
    GREEN = "green"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 10


class Cat(p.BaseModel, frozen=True):
    kind: Literal["cat"] = "cat"
    lives: int = p.Field(ge=0, le=9)


class Dog(p.BaseModel, frozen=True):
    kind: Literal["dog"] = "dog"
    tricks: tuple[str, ...] = ()


class Tree(p.BaseModel):
    label: str
    children: list["Tree"] = []


class Closed(p.BaseModel, extra="forbid"):
    name: str = p.Field(alias="full name", description="Who")
    age: int | None = None


class Open(p.BaseModel, extra="allow"):
    name: str


class Point(NamedTuple):
    x: float
    y: float


class Film(TypedDict, total=False):
    title: str
    year: int


def pet_kind(value: Any) -> Any:
    return value.get("kind", "cat") if isinstance(value, dict) else value.kind


def limited(base: Any, **limits: Any) -> Any:
    return Annotated[base, p.Field(**limits)]


UUID = "123e4567-e89b-{}2d3-a456-426614174000"

# Each name has a type and a value of it.
PYDANTIC: dict[str, tuple[Any, Any]] = {
    "any": (Any, [1, {"a": None}]),
    "optional": (int | None, None),
    "union": (int | str | list[float], [1.5]),
    "literal": (Literal["a", 1, True, None], 1),
    "enum": (Colour, "green"),
    "int enum": (Level, 10),
    "bounded int": (limited(int, gt=-5, lt=100, multiple_of=5), 95),
    "bounded float": (limited(float, ge=0.0, le=1.0), 0.25),
    "positive float": (p.PositiveFloat, 2.5),
    "bounded text": (limited(str, min_length=2, max_length=5), "abc"),
    "pattern": (limited(str, pattern=r"^[A-Z]{2}\d{2,4}$"), "AB123"),
    "word boundary": (limited(str, pattern=r"\bcat\b"), "a cat!"),
    "decimal": (decimal.Decimal, "12.50"),
    "money": (limited(decimal.Decimal, max_digits=6, decimal_places=2), "1234.50"),
    "positive decimal": (limited(decimal.Decimal, gt=0), 3.5),
    "fraction": (fractions.Fraction, "3/4"),
    "complex": (complex, "1+2j"),
    "bytes": (bytes, "abc"),
    "base64": (p.Base64Str, "YWJj"),
    "base64 bytes": (p.Base64Bytes, "/w=="),
    "base64url": (p.Base64UrlBytes, "_w=="),
    "secret": (p.SecretStr, "hush"),
    "byte size": (p.ByteSize, "12 KiB"),
    "date": (datetime.date, "2024-02-29"),
    "time": (datetime.time, "08:30:00Z"),
    "datetime": (datetime.datetime, "2024-02-29T08:30:00Z"),
    "aware datetime": (p.AwareDatetime, "2024-02-29T08:30:00+01:00"),
    "timedelta": (datetime.timedelta, "P2DT3H"),
    "uuid": (uuid.UUID, UUID.format(1)),
    **{f"uuid{n}": (getattr(p, f"UUID{n}"), UUID.format(n)) for n in (1, 3, 4, 5, 6, 7, 8)},
    "url": (p.AnyUrl, "https://example.com/a?b=c"),
    "postgres": (p.PostgresDsn, "postgres://example.com/db"),
    "path": (pathlib.Path, "a/b.txt"),
    "file path": (p.FilePath, "."),
    "directory path": (p.DirectoryPath, "."),
    "regex": (re.Pattern[str], "^a+$"),
    "ipv4": (ipaddress.IPv4Address, "192.0.2.1"),
    "ipv6": (ipaddress.IPv6Address, "2001:db8::1"),
    "any ip": (p.IPvAnyAddress, "2001:db8::1"),
    "ipv4 interface": (ipaddress.IPv4Interface, "192.0.2.1/24"),
    "ipv6 interface": (ipaddress.IPv6Interface, "2001:db8::1/64"),
    "any interface": (p.IPvAnyInterface, "192.0.2.1/24"),
    "ipv4 network": (ipaddress.IPv4Network, "192.0.2.0/24"),
    "ipv6 network": (ipaddress.IPv6Network, "2001:db8::/32"),
    "any network": (p.IPvAnyNetwork, "192.0.2.0/24"),
    "json text": (p.Json[list[int]], "[1]"),
    "json value": (p.JsonValue, {"a": [1]}),
    "list": (limited(list[int], min_length=1, max_length=3), [1, 2]),
    "deque": (collections.deque[int], [1]),
    "tuple": (tuple[int, str, bool], [1, "a", True]),
    "open tuple": (tuple[int, ...], [1, 2]),
    "named tuple": (Point, [1.5, 2.5]),
    "set of enums": (set[Colour], ["blue", "red"]),
    "set of literals": (limited(frozenset[Literal["a", "b", "c"]], min_length=2), ["c", "a"]),
    "set of bools": (set[bool | None], [True, None]),
    "set of texts": (set[str], ["a", "b"]),
    "set of ints": (set[int], [1, 12]),
    "set of few ints": (limited(set[limited(int, ge=1, le=7)], min_length=3), [7, 1, 2]),  # type: ignore[misc]
    "set of models": (set[Cat], [{"kind": "cat", "lives": 9}]),
    "dict": (dict[str, int], {"a": 1}),
    "bounded dict": (limited(dict[str, int], min_length=1, max_length=2), {"a": 1, "b": 2}),
    "dict by enum": (dict[Colour, float], {"red": 1.5}),
    "dict by literal": (dict[Literal["x", "y"], int], {"x": 1}),
    "dict by pattern": (dict[limited(str, pattern=r"^[a-z]+_\d$"), int], {"ab_1": 1}),  # type: ignore[misc]
    "dict by short text": (dict[limited(str, min_length=1, max_length=2), int], {"ab": 1}),  # type: ignore[misc]
    "dict by uuid": (dict[uuid.UUID, bool], {UUID.format(4): True}),
    "dict by date": (dict[datetime.date, int], {"2024-01-02": 1}),
    "counter": (collections.Counter[str], {"a": 2}),
    "typed dict": (Film, {"title": "Up"}),
    "closed model": (Closed, {"full name": "Ada", "age": None}),
    "open model": (Open, {"name": "Ada", "more": 1}),
    "tree": (Tree, {"label": "a", "children": [{"label": "b"}]}),
    "plain union": (Cat | Dog, {"kind": "dog"}),
    "tagged union": (limited(Cat | Dog, discriminator="kind"), {"kind": "cat", "lives": 3}),
    "union by function": (
        Annotated[Annotated[Cat, p.Tag("cat")] | Annotated[Dog, p.Tag("dog")], p.Discriminator(pet_kind)],
        {"kind": "dog", "tricks": ["sit"]},
    ),
}

# Each expression has a value. Both zod 4 and zod 3 write those that they know.
EXPRESSIONS: dict[str, Any] = {
    "z.any()": [None],
    "z.string().min(2).max(5)": "abc",
    "z.string().length(3)": "abc",
    "z.string().regex(/^[a-f]+-\\d+$/)": "abc-12",
    "z.string().regex(/^(?=.*[A-Z])(?=.*\\d).{4,8}$/)": "abC4",
    "z.string().regex(/^(\\w)\\1$/)": "aa",
    "z.string().regex(/^(?<year>\\d{4})-\\d\\d$/)": "2024-02",
    "z.string().startsWith('ab').endsWith('.md')": "abc.md",
    "z.string().includes('@')": "a@b",
    "z.string().lowercase()": "abc",
    "z.string().uppercase()": "ABC",
    "z.string().email()": "first.last@example.org",
    "z.string().url()": "https://example.com/a",
    "z.httpUrl()": "https://example.com/a",
    "z.hostname()": "a.example.com",
    "z.string().uuid()": UUID.format(4),
    "z.uuidv7()": UUID.format(7),
    "z.guid()": UUID.format(0),
    "z.string().cuid()": "cjld2cjxh0000qzrmn831i7rn",
    "z.string().cuid2()": "tz4a98xxat96iws9zmbrgj3a",
    "z.string().ulid()": "01ARZ3NDEKTSV4RRFFQ69G5FAV",
    "z.string().nanoid()": "V1StGXR8_Z5jdHi6B-myT",
    "z.string().emoji()": "😀",
    "z.string().base64()": "YWJj",
    "z.string().base64url()": "YWJj",
    "z.hex()": "c0ffee",
    "z.hash('md5')": "0123456789abcdef0123456789abcdef",
    "z.string().jwt()": "eyJhbGciOiJIUzI1NiJ9.e30.YWJj",
    "z.e164()": "+441234567890",
    "z.mac()": "00:1a:2b:3c:4d:5e",
    "z.ipv4()": "192.0.2.1",
    "z.ipv6()": "2001:db8::1",
    "z.cidrv4()": "192.0.2.0/24",
    "z.cidrv6()": "2001:db8::/32",
    "z.string().ip()": "192.0.2.1",
    "z.string().date()": "2024-02-29",
    "z.iso.time()": "08:30:00",
    "z.string().datetime()": "2024-02-29T08:30:00Z",
    "z.string().datetime({offset: true})": "2024-02-29T08:30:00+01:00",
    "z.iso.datetime({local: true})": "2024-02-29T08:30:00",
    "z.string().duration()": "P2DT3H",
    "z.templateLiteral([z.number().int(), z.enum(['px', 'em'])])": "12px",
    "z.number()": -1.5,
    "z.number().int()": 12,
    "z.number().int().positive().max(10)": 10,
    "z.number().gt(0).lt(1)": 0.5,
    "z.number().multipleOf(0.25)": 1.75,
    "z.int32()": -7,
    "z.float32()": 1.5,
    "z.float64()": 1.5,
    "z.boolean().nullable()": None,
    "z.literal('a')": "a",
    "z.enum(['a', 'b'])": "b",
    "z.array(z.string()).nonempty().max(3)": ["a"],
    "z.tuple([z.string(), z.number()])": ["a", 1],
    "z.tuple([z.string()]).rest(z.boolean())": ["a", True, False],
    "z.array(z.enum(['a', 'b', 'c'])).min(2).meta({uniqueItems: true})": ["c", "a"],
    "z.object({a: z.string(), b: z.number().optional(), c: z.boolean().default(true)})": {"a": "x", "c": False},
    "z.object({a: z.string()}).strict()": {"a": "x"},
    "z.object({a: z.string()}).passthrough()": {"a": "x", "b": 1},
    "z.object({a: z.string()}).catchall(z.number())": {"a": "x", "b": 1},
    "z.object({a: z.never().optional(), b: z.string().nullish()})": {"b": None},
    "z.record(z.string(), z.number())": {"a": 1},
    "z.record(z.enum(['x', 'y']), z.number())": {"x": 1, "y": 2},
    "z.partialRecord(z.enum(['x', 'y']), z.number())": {"y": 2},
    "z.record(z.string().regex(/^[a-z]{2}$/), z.string())": {"en": "Hello"},
    "z.record(z.string().min(1).max(3), z.boolean())": {"abc": True},
    "z.record(z.string().uuid(), z.null())": {UUID.format(4): None},
    "z.record(z.int(), z.string())": {"12": "a"},
    "z.looseRecord(z.string().regex(/^n_/), z.number())": {"n_a": 1},
    "z.union([z.string(), z.array(z.string())])": ["a"],
    "z.xor([z.string(), z.number()])": 1,
    "z.xor([z.string().min(2), z.string().max(4)])": "a",
    "z.discriminatedUnion('k', [z.object({k: z.literal('a'), n: z.number()}), z.object({k: z.literal('b')})])": {
        "k": "a",
        "n": 1,
    },
    "z.intersection(z.object({a: z.string()}), z.object({b: z.number()}))": {"a": "x", "b": 1},
    "(() => { const tree = z.object({kids: z.array(z.lazy(() => tree))}); return tree })()": {"kids": [{"kids": []}]},
    "z.json()": {"a": [1, "b"]},
}

WRITE_SCHEMAS = """
const libraries = [
  ["zod 4", require("zod").z, (z, type) => z.toJSONSchema(type)],
  ["zod 3", require("zod/v3").z, (_, type) => require("zod-to-json-schema").zodToJsonSchema(type)],
];
for (const [name, value] of Object.entries(JSON.parse(process.argv[1]))) {
  for (const [library, z, write] of libraries) {
    let type;
    try { type = new Function("z", "return " + name)(z) } catch { continue }
    type.parse(value);
    console.log(JSON.stringify({library, name, schema: write(z, type), value}));
  }
}
"""


def adapter(name: str) -> p.TypeAdapter[Any]:
    return p.TypeAdapter(PYDANTIC[name][0])


def record() -> None:
    rows = []
    for name, (_, value) in PYDANTIC.items():
        if not name.endswith(" path"):  # those ask the file system
            adapter(name).validate_json(json.dumps(value))
        rows.append({"library": "pydantic", "name": name, "schema": adapter(name).json_schema(), "value": value})
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["npm", "install", "--silent", "--prefix", folder, *ZOD], check=True)
        written = subprocess.check_output(["node", "-e", WRITE_SCHEMAS, json.dumps(EXPRESSIONS)], cwd=folder)
    rows += [json.loads(line) for line in written.splitlines()]
    lines = [json.dumps(row, ensure_ascii=False, separators=(",", ":")) + "\n" for row in rows]
    pathlib.Path(__file__).with_name("libraries.jsonl").write_text("".join(lines), encoding="utf-8")


def judge() -> None:
    for line in sys.stdin:
        name, text = json.loads(line)
        try:
            adapter(name).validate_json(text)
        except (p.ValidationError, ZeroDivisionError):
            print(line, end="")


if __name__ == "__main__":
    judge() if sys.argv[1:] == ["judge"] else record()
