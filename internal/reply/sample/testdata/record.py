"""Records what llama.cpp's samplers leave of some logits, through the libllama beside this Python."""

import ctypes as c
import json
import math
import pathlib
import random
import sys
from typing import Any

SIZE = 160
llama = c.CDLL(str(pathlib.Path(sys.prefix, "lib", "libllama.so")))


class Token(c.Structure):
    _fields_ = [("id", c.c_int32), ("logit", c.c_float), ("p", c.c_float)]


class Tokens(c.Structure):
    _fields_ = [("data", c.POINTER(Token)), ("size", c.c_size_t), ("selected", c.c_int64), ("sorted", c.c_bool)]


def sampler(name: str, *arguments: Any) -> c.c_void_p:
    make = getattr(llama, "llama_sampler_init_" + name)
    make.restype = c.c_void_p
    return c.c_void_p(make(*[c.c_float(a) if isinstance(a, float) else a for a in arguments]))


def chain(s: dict[str, Any]) -> list[c.c_void_p]:
    """The steps in the order of llama.cpp's own programs."""
    none, temperature = c.c_size_t(0), s["temperature"]
    tau, eta = s.get("mirostat_tau", 5.0), s.get("mirostat_eta", 0.1)
    if s.get("mirostat") == 1:
        return [sampler("temp", temperature), sampler("mirostat", SIZE, 1, tau, eta, 100)]
    if s.get("mirostat") == 2:
        return [sampler("temp", temperature), sampler("mirostat_v2", 1, tau, eta)]
    dry = s.get("dry_multiplier", 0.0), s.get("dry_base", 1.75), s.get("dry_allowed_length", 2)
    return [
        sampler("dry", None, 4096, *dry, s.get("dry_penalty_last_n", 64), None, none),
        sampler("top_n_sigma", s.get("top_n_sigma", -1.0)),
        sampler("top_k", s.get("top_k", 0)),
        sampler("typical", s.get("typical_p", 1.0), none),
        sampler("top_p", s.get("top_p", 1.0), none),
        sampler("min_p", s.get("min_p", 0.0), none),
        sampler("xtc", s.get("xtc_probability", 0.0), s.get("xtc_threshold", 0.1), none, 1),
        sampler("temp_ext", temperature, s.get("dynatemp_range", 0.0), s.get("dynatemp_exponent", 1.0)),
        sampler("dist", 1),
    ]


def step(steps: list[c.c_void_p], logits: list[float]) -> dict[str, Any]:
    tokens = Tokens((Token * SIZE)(*[Token(i, logit, 0) for i, logit in enumerate(logits)]), SIZE, -1, False)
    for one in steps:
        llama.llama_sampler_apply(one, c.byref(tokens))
    left = sorted((t for t in tokens.data[: tokens.size] if math.isfinite(t.logit)), key=lambda t: -t.p)
    chosen = tokens.data[tokens.selected].id
    for one in steps:
        llama.llama_sampler_accept(one, chosen)
    return {"left": len(left), "likeliest": {t.id: float(f"{t.p:.5g}") for t in left[:6]}, "chosen": chosen}


CASES: list[dict[str, Any]] = [
    {"temperature": 1.0, "typical_p": 0.6},
    {"temperature": 0.7, "typical_p": 0.9, "top_k": 30, "top_p": 0.8},
    {"temperature": 1.5, "top_n_sigma": 1.5},
    {"temperature": 1.0, "top_n_sigma": 2.0, "top_p": 0.9, "min_p": 0.05},
    {"temperature": 1.0, "xtc_probability": 1.0},
    {"temperature": 0.8, "xtc_probability": 1.0, "xtc_threshold": 0.05, "min_p": 0.02},
    {"temperature": 1.0, "dynatemp_range": 0.5},
    {"temperature": 0.4, "dynatemp_range": 0.9, "dynatemp_exponent": 2.0, "top_k": 20, "min_p": 0.01},
    {"temperature": 1.0, "mirostat": 1},
    {"temperature": 0.8, "mirostat": 1, "mirostat_tau": 2.0, "mirostat_eta": 0.5},
    {"temperature": 1.0, "mirostat": 2},
    {"temperature": 1.3, "mirostat": 2, "mirostat_tau": 2.5, "mirostat_eta": 0.5},
    {"temperature": 1.0, "dry_multiplier": 0.8},
    {"temperature": 1.0, "dry_multiplier": 0.3, "dry_base": 1.2, "dry_allowed_length": 1, "dry_penalty_last_n": -1},
    {"temperature": 1.0, "dry_multiplier": 2.0, "dry_allowed_length": 3, "dry_penalty_last_n": 20},
]


def main() -> None:
    draw = random.Random(1)
    # The first three tokens are likely, and make up the history, so that it has repetitions.
    logits = [[round(draw.gauss(5 * (i < 3), 1 if i < 3 else 2), 3) for i in range(SIZE)] for _ in range(6)]
    history = [draw.randrange(3) for _ in range(90)]
    history += history[70:78]
    cases = []
    for settings in CASES:
        steps = chain(settings)
        for token in history:
            for one in steps:
                llama.llama_sampler_accept(one, token)
        cases.append({"settings": settings, "steps": [step(steps, row) for row in logits]})
    text = json.dumps({"logits": logits, "history": history, "cases": cases}, separators=(",", ":"))
    pathlib.Path(__file__).with_name("llamacpp.json").write_text(text + "\n", encoding="utf-8")


main()
