"""Have sentence-transformers embed or rank texts, and llama.cpp's converter turn the models into GGUF files.

The argument is the folder of convert_hf_to_gguf.py. Standard input is a JSON list of jobs. With a "query", the
model in "folder" scores each of "texts" beside it. Otherwise it embeds them, with its default prompt and then
with that of a query. The float32 results go to "output", and the converter's file to "gguf" if that is set.
tests/encoders_test.go runs this.
"""

import importlib
import json
import runpy
import sys
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
from sentence_transformers import CrossEncoder, SentenceTransformer


class Job(TypedDict):
    folder: str
    texts: list[str]
    query: str
    output: str
    gguf: str
    tiny: bool


def results(job: Job) -> Any:
    options: dict[str, Any] = {"device": "cpu", "model_kwargs": {"dtype": "float32"}}
    if job["query"]:
        return CrossEncoder(job["folder"], **options).predict([(job["query"], t) for t in job["texts"]], batch_size=1)
    model = SentenceTransformer(job["folder"], **options)
    return np.stack([model.encode(job["texts"], batch_size=1, prompt_name=name) for name in (None, "query")])


def convert(converter: Path, job: Job) -> None:
    text_model = importlib.import_module("conversion.base").TextModel
    start = text_model.__init__

    # The converter knows each vendor's tokenizer by a hash or by its files, and a tiny model has none of those.
    def start_with_no_vocabulary(self: Any, *args: Any, **kwargs: Any) -> None:
        start(self, *args, **kwargs)
        self.set_vocab = lambda: None

    text_model.__init__ = start_with_no_vocabulary if job["tiny"] else start
    sys.argv[1:] = [job["folder"], "--outtype", "f32", "--outfile", job["gguf"]]
    sys.argv.append("--sentence-transformers-dense-modules")
    runpy.run_path(str(converter / "convert_hf_to_gguf.py"), run_name="__main__")
    text_model.__init__ = start


def main() -> None:
    converter = Path(sys.argv[1])
    sys.path[:0] = [str(converter), str(converter / "gguf-py")]
    jobs: list[Job] = json.load(sys.stdin)
    for job in jobs:
        Path(job["output"]).write_bytes(results(job).astype("<f4").tobytes())
        if job["gguf"]:
            convert(converter, job)


if __name__ == "__main__":
    main()
