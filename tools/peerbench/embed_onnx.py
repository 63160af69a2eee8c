"""Embed each line of JSON texts with ONNX Runtime, and print the first one's vector.

The arguments are the model, the threads and the texts in a batch. Texts of like length go together, to spare padding.
"""

import importlib
import json
import sys
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer


def main() -> None:
    runtime = importlib.import_module("onnxruntime")  # only this benchmark needs it
    options = runtime.SessionOptions()
    options.intra_op_num_threads, batch = int(sys.argv[2]), int(sys.argv[3])
    session = runtime.InferenceSession(sys.argv[1], options, providers=["CPUExecutionProvider"])
    described = json.loads((Path(sys.argv[1]).parent.parent / "tokenizer.json").read_text(encoding="utf-8"))
    tokenizer = Tokenizer.from_str(json.dumps(described | {"padding": None, "truncation": None}))
    for line in sys.stdin:
        texts = [encoding.ids for encoding in tokenizer.encode_batch(json.loads(line))]
        order, vectors = sorted(range(len(texts)), key=lambda i: len(texts[i])), {}
        for first in range(0, len(order), batch):
            some = order[first : first + batch]
            ids, mask, types = np.zeros((3, len(some), len(texts[some[-1]])), dtype=np.int64)
            for row, i in enumerate(some):
                ids[row, : len(texts[i])], mask[row, : len(texts[i])] = texts[i], 1
            hidden = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": types})[0]
            for row, i in enumerate(some):
                total = hidden[row, : len(texts[i])].sum(axis=0)
                vectors[i] = total / np.linalg.norm(total)
        print(json.dumps(vectors[0].tolist()), flush=True)


if __name__ == "__main__":
    main()
