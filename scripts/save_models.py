"""Have transformers make and save tiny models, and llama.cpp's converter turn them into GGUF files.

The argument is the folder of convert_hf_to_gguf.py. Standard input is a JSON list of jobs. Each job's
"folder" already holds a tokenizer, and gets what save_pretrained writes for a model of "config", with
"options" as its arguments. Beside that go logits.f32, which has the float32 logits of every position of
"tokens", and model.gguf if "convert" is set, for which the converter gets "flags".
tests/families_test.go runs this.
"""

import importlib
import json
import runpy
import sys
from pathlib import Path
from typing import Any, TypedDict

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForImageTextToText


class Job(TypedDict):
    folder: str
    config: dict[str, Any]
    options: dict[str, Any] | None
    tokens: list[int]
    convert: bool
    flags: list[str] | None


def draw(name: str, tensor: torch.Tensor, config: Any) -> torch.Tensor:
    """transformers' own initial values are so small, or so even, that they would hide mistakes."""
    if name.endswith("tid2eid"):
        return torch.rand(len(tensor), config.n_routed_experts).argsort()[:, : tensor.shape[1]]
    if name.endswith("A_log"):  # some heads forget within a few tokens, and some remember a whole prompt
        return torch.randn(tensor.shape) - 3
    if name.endswith(("norm.weight", "scale", "scalar")):
        return tensor.round() + torch.rand(tensor.shape) - 0.5  # around the family's neutral value, 0 or 1
    if tensor.dim() == 1 or name.endswith("bias"):
        return torch.randn(tensor.shape) / 2
    return torch.randn(tensor.shape) / float(tensor.shape[-1] ** 0.5)


def save(job: Job) -> None:
    config = AutoConfig.for_model(**job["config"])
    maker: Any = AutoModelForImageTextToText if "vision_config" in job["config"] else AutoModelForCausalLM
    model = maker.from_config(config, attn_implementation="eager").eval()
    torch.manual_seed(1)
    with torch.no_grad():
        for name, tensor in model.state_dict().items():
            tensor.copy_(draw(name, tensor, config))
        logits = model(input_ids=torch.tensor([job["tokens"]])).logits
    model.save_pretrained(job["folder"], **(job["options"] or {}))
    Path(job["folder"], "logits.f32").write_bytes(logits.numpy().astype("<f4").tobytes())


def accept_tiny_vocabulary() -> None:
    """The converter knows each vendor's tokenizer by a hash or by its files, and a tiny model has none of those."""
    text_model = importlib.import_module("conversion.base").TextModel
    start = text_model.__init__

    def start_with_plain_vocabulary(self: Any, *args: Any, **kwargs: Any) -> None:
        start(self, *args, **kwargs)
        self.set_vocab, self.get_vocab_base_pre = self._set_vocab_gpt2, lambda _: "gpt-2"

    text_model.__init__ = start_with_plain_vocabulary


def main() -> None:
    converter = Path(sys.argv[1])
    jobs: list[Job] = json.load(sys.stdin)
    sys.path[:0] = [str(converter), str(converter / "gguf-py")]
    accept_tiny_vocabulary()
    for job in jobs:
        save(job)
        if job["convert"]:
            sys.argv[1:] = [job["folder"], "--outtype", "f32", "--outfile", str(Path(job["folder"], "model.gguf"))]
            # llama.cpp expects the real vocabulary in a model with a name such as Phi-3.
            sys.argv += ["--model-name", "tiny", *(job["flags"] or [])]
            runpy.run_path(str(converter / "convert_hf_to_gguf.py"), run_name="__main__")


if __name__ == "__main__":
    main()
