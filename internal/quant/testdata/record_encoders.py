"""Record encoders.json: what the gguf package's quantisers make of awkward inputs.

Run it with the gguf package from PyPI installed: python record_encoders.py
"""

import json
from pathlib import Path

import numpy as np
from gguf.constants import GGMLQuantizationType
from gguf.quants import dequantize, quantize
from numpy.typing import NDArray


def inputs() -> dict[str, NDArray[np.float64]]:
    """Return one block of 32 values for each case."""
    rng = np.random.default_rng(1)
    steps = np.arange(31) - 15
    below_half = float(np.nextafter(np.float32(0.5), np.float32(0)))
    return {
        "zeros": np.zeros(32),
        "negative_zeros": -np.zeros(32),
        "gaussian": rng.normal(0, 0.02, 32),
        "heavy_tails": rng.standard_cauchy(32),
        "subnormal_scale": rng.normal(0, 1e-5, 32),
        "huge": rng.normal(0, 1e4, 32),
        "ties_of_8_bits": np.append(steps * 7 + 0.5, 127),
        "ties_of_4_bits": np.append(steps / 2, -8),
        "ties_of_floats": 1 + np.append(np.arange(16) / 2**8, np.arange(16) / 2**11),
        "just_below_ties": np.resize([127, below_half, -below_half], 32),
        "opposite_peaks": np.resize([0.25, 3, -3, 1], 32),
    }


def words(values: NDArray[np.float32]) -> str:
    """Spell floats as their bit patterns."""
    return " ".join(f"{bits:08x}" for bits in values.view(np.uint32))


def main() -> None:
    """Write the vectors beside this script."""
    cases = []
    for kind in ("F32", "F16", "BF16", "Q8_0", "Q4_0", "Q5_0", "Q5_1"):
        target = GGMLQuantizationType[kind]
        for name, block in inputs().items():
            # The gguf package keeps the sign of a zero peak, where ggml's C drops it.
            if (kind in ("Q4_0", "Q5_0") and name == "negative_zeros") or (kind == "F32" and name != "gaussian"):
                continue
            values = block.astype(np.float32)
            encoded = quantize(values, target)
            case = {
                "type_id": target.value,
                "name": name,
                "input": words(values),
                "encoded": encoded.tobytes().hex(),
                "decoded": words(dequantize(encoded, target)),
            }
            cases.append(json.dumps(case))
    text = '{"cases": [\n' + ",\n".join(cases) + "\n]}\n"
    Path(__file__).with_name("encoders.json").write_text(text)


if __name__ == "__main__":
    main()
