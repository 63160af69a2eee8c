"""Have PEFT draw adapters for tiny models, and record the float32 logits that it gives with them.

Standard input is a JSON list of jobs: {"folder", "tokens", "stride", "out", "config"}. Each "out" becomes
a PEFT folder, with logits.f32 in it: every stride-th logit of all positions. A job with "converter",
the path of llama.cpp's convert_lora_to_gguf.py, also gets an adapter.gguf from that.

    go test ./tests -run TestAdaptersAgreeWithPEFT -update -lora-converter PATH
"""

import json
import runpy
import sys
import tempfile
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import peft
import torch
from record_logits import load


class Job(TypedDict):
    folder: str
    tokens: list[int]
    stride: int
    out: str
    config: dict[str, Any]
    converter: NotRequired[str]


def record(job: Job) -> None:
    torch.manual_seed(1)
    model = peft.get_peft_model(load(job["folder"]), peft.LoraConfig(**job["config"])).eval()
    for name, factor in model.named_parameters():
        if "lora_" in name:
            # Halves hold these exactly, so the files can be small.
            factor.data = (torch.randn_like(factor) * 0.06).half().float()
    out = Path(job["out"])
    with torch.inference_mode():
        logits = model(torch.tensor([job["tokens"]])).logits
    # The folder that the model came from is a temporary one.
    model.peft_config["default"].base_model_name_or_path = "tiny"
    model.half().save_pretrained(job["out"], save_embedding_layers="lm_head" in job["config"]["target_modules"])
    (out / "README.md").unlink()
    (out / "logits.f32").write_bytes(logits.flatten()[:: job["stride"]].numpy().astype("<f4").tobytes())
    if converter := job.get("converter"):
        convert(converter, model.get_base_model(), out)


def convert(converter: str, base: Any, adapter: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        base.config.architectures = [type(base).__name__]
        base.config.mtp_num_hidden_layers = 1  # the converter insists on one for Qwen3.5
        base.config.save_pretrained(folder)
        sys.path[1:1] = [str(Path(converter).parent)]
        sys.argv = [
            converter,
            str(adapter),
            "--base",
            folder,
            "--outfile",
            str(adapter / "adapter.gguf"),
            "--outtype",
            "f16",
        ]
        runpy.run_path(converter, run_name="__main__")


def main() -> None:
    jobs: list[Job] = json.load(sys.stdin)
    for job in jobs:
        record(job)


if __name__ == "__main__":
    main()
