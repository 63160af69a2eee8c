"""Record the float32 logits that transformers' modules give for a prediction layer.

Standard input is a JSON list of jobs: {"folder", "tokens", "starts", "guesses", "out"}, and
an "assistant", which is a folder or empty. The model reads the tokens before each start, and the layer
then takes that token and the next ones in a chain. "out" gets each of its rows of logits, as
little-endian float32. Nothing is cached from one row to the next. To keep a sample under tests/testdata:

    go test ./tests -run TestRecordedGuessesAreCurrent -update
"""

import copy
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypedDict

import torch
from record_logits import load
from safetensors.torch import load_file
from transformers import DynamicCache
from transformers.modeling_layers import MtpModel
from transformers.models.deepseek_v4 import modeling_deepseek_v4 as deepseek

# A layer takes every token and the hidden row before each. It gives the last one's logits and hidden row.
Layer = Callable[[torch.Tensor, torch.Tensor], tuple[torch.Tensor, torch.Tensor]]


class Job(TypedDict):
    folder: str
    assistant: str
    tokens: list[int]
    starts: list[int]
    guesses: int
    out: str


def qwen_layer(model: Any, folder: str) -> Layer:
    """Load the layer as transformers' generic MtpModel, which knows these tensors' names."""
    model.config.name_or_path = folder
    model.config.num_mtp_layers, model.config.mtp_layer_types = 1, ["full_attention"]
    mtp: Any = MtpModel.from_pretrained(model)

    def run(tokens: torch.Tensor, before: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        hidden = mtp.forward_layer(0, before, torch.arange(tokens.shape[1])[None], None, input_ids=tokens)[:, -1:]
        return mtp.shared_head(hidden), hidden

    return run


def deepseek_layer(model: Any, folder: str) -> Layer:
    """Join transformers' block and head as llama.cpp's deepseek4.cpp does, since transformers has no such layer."""
    config = copy.deepcopy(model.config)
    config.layer_types, config.mlp_layer_types = ["sliding_attention"], ["moe"]
    width, window = config.hidden_size, config.sliding_window
    block: Any = deepseek.DeepseekV4DecoderLayer(config, 0)
    block.hc_head = deepseek.DeepseekV4HyperHead(config)
    for name in ("enorm", "hnorm", "norm"):
        setattr(block, name, deepseek.DeepseekV4RMSNorm(width, eps=config.rms_norm_eps))
    block.e_proj, block.h_proj = (torch.nn.Linear(width, width, bias=False) for _ in range(2))
    stored = load_file(Path(folder) / "model.safetensors")
    block.load_state_dict({k.removeprefix("mtp.0."): v for k, v in stored.items() if k.startswith("mtp.0.")})

    def run(tokens: torch.Tensor, before: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        embedded, positions = model.model.embed_tokens(tokens), torch.arange(tokens.shape[1])[None]
        distance = positions.T - positions
        streams = block(
            block.e_proj(block.enorm(embedded))[:, :, None] + block.h_proj(block.hnorm(before)),
            input_ids=tokens,
            position_ids=positions,
            position_embeddings={"main": model.model.rotary_emb(embedded, position_ids=positions, layer_type="main")},
            attention_mask={"sliding_attention": torch.where((distance >= 0) & (distance < window), 0.0, -torch.inf)},
        )[:, -1:]
        return model.lm_head(block.norm(block.hc_head(streams))), streams

    return run


def chains(model: Any, job: Job) -> Iterator[torch.Tensor]:
    """Give position 0 a hidden row of zeros, as llama.cpp does."""
    tokens = torch.tensor([job["tokens"]])
    if model.config.model_type == "deepseek_v4":
        layer, seen = deepseek_layer(model, job["folder"]), []
        with model.model.hc_head.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0])):
            model.model(tokens)
        hidden = seen[0]
    else:
        layer, hidden = qwen_layer(model, job["folder"]), model.model(tokens).last_hidden_state
    for start in job["starts"]:
        before = torch.cat([torch.zeros_like(hidden[:, :1]), hidden[:, :start]], dim=1)
        for end in range(start + 1, start + 1 + job["guesses"]):
            logits, own = layer(tokens[:, :end], before)
            before = torch.cat([before, own], dim=1)
            yield logits


def assisted(model: Any, job: Job) -> Iterator[torch.Tensor]:
    """Call the assistant as transformers' own generation does after a step of one token."""
    assistant, tokens = load(job["assistant"]), torch.tensor([job["tokens"]])
    for start in job["starts"]:
        cache = DynamicCache(config=model.config)
        if start > 1:
            model.model(tokens[:, : start - 1], past_key_values=cache)
        step = model.model(tokens[:, start - 1 : start], past_key_values=cache, return_shared_kv_states=True)
        hidden = step.last_hidden_state
        for at in range(start, start + job["guesses"]):
            guess = assistant(
                inputs_embeds=torch.cat([model.get_input_embeddings()(tokens[:, at : at + 1]), hidden], dim=-1),
                position_ids=torch.tensor([[start]]),
                shared_kv_states=step.shared_kv_states,
            )
            hidden = guess.last_hidden_state
            yield guess.logits


def main() -> None:
    jobs: list[Job] = json.load(sys.stdin)
    for job in jobs:
        with torch.no_grad():
            rows = torch.cat(list((assisted if job["assistant"] else chains)(load(job["folder"]), job)))
        Path(job["out"]).write_bytes(rows.numpy().astype("<f4").tobytes())


if __name__ == "__main__":
    main()
