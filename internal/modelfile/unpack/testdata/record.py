"""Record packed.safetensors, as quantised folders hold tensors, and plain.safetensors, as transformers reads them.

Run it in this folder, with scripts/requirements.txt installed.
"""

from typing import Any

import torch
from safetensors.torch import save_file
from transformers.integrations.finegrained_fp8 import Fp8Dequantize
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

BLOCK = (8, 64)  # the test's weight_block_size: small, and not square

torch.manual_seed(0)
packed: dict[str, torch.Tensor] = {}
plain: dict[str, torch.Tensor] = {}


def dequantize(codes: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
    operation: Any = Fp8Dequantize
    values: torch.Tensor = operation(None)._dequantize_one(codes, scales, torch.float32)
    return values


def floats(*shape: int) -> torch.Tensor:
    return torch.pow(2, torch.rand(shape) * 6 - 14)


def exponents(*shape: int) -> torch.Tensor:
    return torch.randint(113, 123, shape, dtype=torch.uint8)


def e4m3(*shape: int) -> torch.Tensor:
    return (torch.randn(shape) * 100).clamp(-448, 448).to(torch.float8_e4m3fn)


def add(name: str, codes: torch.Tensor, scale_name: str, scales: torch.Tensor) -> None:
    packed[name], packed[scale_name], plain[name] = codes, scales, dequantize(codes, scales)


add("blocks.weight", e4m3(16, 128), "blocks.weight_scale_inv", floats(2, 2))
add("tensor.weight", e4m3(3, 1056), "tensor.weight_scale_inv", floats().bfloat16())
add("channel.weight", e4m3(5, 64), "channel.weight_scale", floats(5, 1).bfloat16())
add("e8m0.weight", e4m3(16, 128), "e8m0.scale", exponents(2, 2).view(torch.float8_e8m0fnu))
add("bytes.weight", e4m3(2, 96), "bytes.weight_scale_inv", exponents(2, 3))
add("stack.up_proj", e4m3(2, 16, 128), "stack.up_proj_scale_inv", floats(2, 2, 2))
add("stack.down_proj", e4m3(3, 2, 32), "stack.down_proj_scale_inv", floats(3, 1, 1))
add(
    "fp4.weight",
    torch.randint(-128, 128, (5, 48), dtype=torch.int8),
    "fp4.scale",
    exponents(5, 3).view(torch.float8_e8m0fnu),
)
packed["tensor.activation_scale"] = floats()
packed["router.scale"] = plain["router.scale"] = floats(4)

# Every code but the NaNs, in rows that Q8_0 cannot hold.
every = torch.tensor([code for code in range(256) if code % 128 != 127], dtype=torch.uint8)
add("every.weight", every.view(torch.float8_e4m3fn).reshape(2, 127), "every.weight_scale", torch.tensor([0.25]))

# transformers dequantises only whole blocks, so it is given the matrix that this one is cut from.
add("ragged.weight", e4m3(2 * BLOCK[0], 2 * BLOCK[1]), "ragged.weight_scale_inv", floats(2, 2))
for tensors in packed, plain:
    tensors["ragged.weight"] = tensors["ragged.weight"][:10, :96].contiguous()

packed["oss.down_proj_blocks"] = torch.randint(0, 256, (2, 3, 2, 16), dtype=torch.uint8)
packed["oss.down_proj_scales"] = exponents(2, 3, 2)
stack = convert_moe_packed_tensors(packed["oss.down_proj_blocks"], packed["oss.down_proj_scales"], dtype=torch.float32)
plain["oss.down_proj"] = stack.transpose(1, 2).contiguous()  # back to a row for each output

save_file(packed, "packed.safetensors")
save_file(plain, "plain.safetensors")
