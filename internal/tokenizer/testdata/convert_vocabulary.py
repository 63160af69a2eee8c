"""Write the vocabulary of each encoder's folder in PARENT beside it, with llama.cpp's converter.

Usage: convert_vocabulary.py CONVERTER PARENT
"""

import importlib
import sys
import types
from pathlib import Path


def main() -> None:
    sys.path[:0] = [sys.argv[1], str(Path(sys.argv[1], "gguf-py"))]
    # The converter imports this, which needs protobuf, but has no use for it beside a tokenizer.json.
    sys.modules["sentencepiece.sentencepiece_model_pb2"] = types.ModuleType("unused")
    gguf, bert = importlib.import_module("gguf"), importlib.import_module("conversion.bert")
    for config in Path(sys.argv[2]).glob("*/config.json"):
        folder = config.parent
        kind = bert.XLMRobertaModel if "xlm" in folder.name else bert.BertModel
        # It knows only some vocabularies by their hash, for a name that WordPiece does not use.
        kind.get_vocab_base_pre = lambda *_: "default"
        kind(folder, gguf.LlamaFileType.ALL_F32, Path(f"{folder}.gguf")).write_vocab()


if __name__ == "__main__":
    main()
