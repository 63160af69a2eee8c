"""Record reference.gguf with the gguf package's writer: every kind of value, three tensors.

Run it with the gguf package from PyPI installed: python record_reference.py
"""

from pathlib import Path

import numpy as np
from gguf.constants import GGMLQuantizationType, GGUFValueType
from gguf.gguf_writer import GGUFWriter

VALUES: dict[str, list[object]] = {
    "bool": [True, False],
    "float32": [1.5, -2.0],
    "float64": [0.1, -2.0],
    "int16": [-300, 2],
    "int32": [-70000, 2],
    "int64": [-(2**40), 2],
    "int8": [-3, 2],
    "string": ["naïve", ""],
    "uint16": [300, 2],
    "uint32": [70000, 2],
    "uint64": [2**63, 2],
    "uint8": [200, 2],
}


def main() -> None:
    """Write the file beside this script, with its keys in the order that Write uses."""
    writer = GGUFWriter(Path(__file__).with_name("reference.gguf"), "test")
    for name, values in VALUES.items():
        kind = GGUFValueType[name.upper()]
        writer.add_key_value(name, values[0], kind)
        writer.add_key_value(name + "s", values, GGUFValueType.ARRAY, sub_type=kind)
    counting = np.arange(256, dtype=np.uint8)
    writer.add_tensor("vector", counting[:12].view(np.float32))
    writer.add_tensor("matrix", counting[:136].reshape(2, 68), raw_dtype=GGMLQuantizationType.Q8_0)
    writer.add_tensor("experts", counting[:96].view(np.float16).reshape(2, 3, 8))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
