"""Record what Hugging Face's tokenizers makes of texts and pairs, for embedding models.

Usage: record_inputs.py              writes inputs.json, with tiny vocabularies
       record_inputs.py FOLDER NAME...   downloads real tokenizers into FOLDER, and writes inputs.json there
"""

import io
import json
import random
import sys
import tempfile
from pathlib import Path
from typing import Any

import sentencepiece
from huggingface_hub import snapshot_download
from tokenizers import Regex, Tokenizer, models, processors, trainers
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

LINES = [
    "The loom's cards: WE'RE unweaving 3.14 threads (a<=b), c+=$d_e!",
    "\u00c9cole \u00e9t\u00e9 cafe\u0301 Stra\u00dfe \u0130stanbul \u2260 \ufb01n \ufb01\u0301 \uff21\u00bd",
    "\u041c\u0438\u0440 \u0439 \u039f\u0394\u039f\u03a3 \u0928\u092e\u0938\u094d\u0924\u0947"
    " \u0645\u064e\u0631\u062d\u0628\u0627 \u0e2a\u0e27\u0e31\u0e2a\u0e14\u0e35",
    "\u7ec7\u673a\u3002\u3072\u3089\u304c\u306a\uff76\uff9e\uff01 \ud55c\uae00 \u201cq\u201d",
    "  two  spaces\u00a0and\u2003wide\u3000ones\ttab\r\nline\u2028end\x0b\x85x \u200b ",
    "nul\x00l bell\x07s soft\u00adly zero\u200dwidth \ufffd \ue000 a\u2581loom \u2581 ##s",
]
UNSEEN = [
    "",
    " ",
    "\U0001f9f5\U0001f9f5 loom\U0001f44d\U0001f3fd \U0001f1eb\U0001f1f7 \u2764\ufe0f \u0f40loom",
    "o" * 100 + " " + "o" * 101 + " " + "\u00e9" * 100,
]
LONG = " ".join(LINES) * 3
RULES = {
    **dict.fromkeys("\t\n\r\u00a0\u2003\u3000\u200b\u2581", " "),
    **{"\x07": "", "\ufb01": "fi", "\uff21": "A", "\u00bd": "1\u20442", "e\u0301": "\u00e9"},
}


def char_map() -> bytes:
    """Have SentencePiece compile RULES, and find them in its model."""
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as rules:
        for pair in RULES.items():
            print(*(" ".join(f"{ord(c):X}" for c in s) for s in pair), sep="\t", file=rules)
        rules.flush()
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(["a b"]),
            model_writer=model,
            model_type="char",
            normalization_rule_tsv=rules.name,
            minloglevel=2,
        )
    field = model.getvalue().split(b"user_defined\x12")[1]
    size = field[0] & 127 | field[1] << 7  # a protobuf length of two bytes
    return field[2 : 2 + size]


def variant(base: Any, normalizer: Any, rules: Any, frame: Any) -> Any:
    tokenizer = Tokenizer.from_str(base.to_str())
    tokenizer.normalizer, tokenizer.pre_tokenizer = normalizer, rules
    tokenizer.post_processor = frame
    return tokenizer


def template(base: Any, single: str, pair: str) -> Any:
    added = [(t.content, i) for i, t in base.get_added_tokens_decoder().items()]
    return processors.TemplateProcessing(single, pair, added)


def tiny() -> dict[str, Any]:
    words = pre.BertPreTokenizer()
    bert = variant(Tokenizer(models.WordPiece()), norm.BertNormalizer(lowercase=False), words, None)
    both = LINES + [norm.BertNormalizer().normalize_str(line) for line in LINES] + ["i\u0307"]
    specials = ["[PAD]", "[UNK]", "[CLS]", "[SEP]"]
    trainer: Any = trainers.WordPieceTrainer(vocab_size=330, special_tokens=specials)
    bert.train_from_iterator(both, trainer)
    framed = template(bert, "[CLS] $A [SEP]", "[CLS] $A [SEP] $B:1 [SEP]:1")
    older = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))

    mapped, spaces = norm.Precompiled(char_map()), pre.Metaspace()
    split = pre.Sequence([pre.WhitespaceSplit(), spaces])
    roberta = variant(Tokenizer(models.Unigram()), mapped, split, None)
    specials = ["<s>", "<pad>", "</s>", "<unk>"]
    trainer = trainers.UnigramTrainer(vocab_size=200, special_tokens=specials, unk_token="<unk>")
    windows = [s[i : i + n] for s in LINES for i in range(len(s)) for n in (3, 6)]
    roberta.train_from_iterator(windows, trainer)
    doubled = template(roberta, "<s> $A </s>", "<s> $A </s> </s> $B </s>")
    runs = Regex(" {2,}")
    trimmed = [mapped, norm.Strip(left=False), norm.Replace(runs, "\u2581")]

    bytewise = pre.ByteLevel(add_prefix_space=False)
    bpe = variant(Tokenizer(models.BPE()), None, bytewise, None)
    alphabet = sorted(pre.ByteLevel.alphabet())
    specials = ["<bos>", "<eos>"]
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=specials, initial_alphabet=alphabet)
    bpe.train_from_iterator(LINES, trainer)
    closed = [processors.ByteLevel(), template(bpe, "$A <eos>", "$A $B <eos>")]
    return {
        "uncased": variant(bert, norm.BertNormalizer(), words, framed),
        "cased": variant(bert, norm.BertNormalizer(lowercase=False), words, framed),
        "accented": variant(bert, norm.BertNormalizer(True, False, False, True), words, older),
        "split": variant(roberta, mapped, split, doubled),
        "collapsed": variant(roberta, norm.Sequence([mapped, norm.Replace(runs, " ")]), spaces, doubled),
        "trimmed": variant(roberta, norm.Sequence(trimmed), spaces, doubled),
        "kept": variant(roberta, None, spaces, processors.RobertaProcessing(("</s>", 2), ("<s>", 0))),
        "closed": variant(bpe, None, bytewise, processors.Sequence(closed)),
        "enclosed": variant(
            bpe, None, bytewise, template(bpe, "<bos> $A <eos>", "<bos> $A <eos> <bos>:1 $B:1 <eos>:1")
        ),
    }


def cases() -> list[dict[str, Any]]:
    short, other = LINES[0][:8], LINES[1]
    cut = [[LONG], [short, LONG], [LONG, short], [other, LONG], [LONG, other], [other, other]]
    return [
        *({"texts": [text]} for text in LINES + UNSEEN),
        *({"texts": pair} for pair in ([short, other], ["", short], [short, ""])),
        *({"texts": texts, "limit": limit} for texts in cut for limit in (20, 21)),
    ]


def more_cases() -> list[dict[str, Any]]:
    """Every character of the planes in use, and the lines shuffled."""
    points = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200)]
    texts = [" ".join(f"a{chr(c)}b" for c in points[i : i + 64]) for i in range(0, len(points), 64)]
    draw, alphabet = random.Random(1), "".join(LINES + UNSEEN[:3])
    for _ in range(3000):
        starts = draw.choices(range(len(alphabet)), k=12)
        texts.append("".join(alphabet[i : i + draw.randint(1, 6)] for i in starts))
    prose = Path(__file__).parents[3].joinpath("docs", "architecture.md").read_text()
    return [
        *({"texts": [text]} for text in [*texts, prose]),
        *({"texts": [text * 40], "limit": 64} for text in texts[-200:]),
    ]


def record(tokenizer: Any, inputs: list[dict[str, Any]]) -> list[dict[str, Any]]:
    tokenizer.no_padding()
    results = []
    for case in inputs:
        tokenizer.no_truncation()
        if "limit" in case:
            tokenizer.enable_truncation(case["limit"])
        encoding = tokenizer.encode(*case["texts"])
        results.append({"ids": encoding.ids, "second": [*encoding.type_ids, 1].index(1)})
    tokenizer.no_truncation()
    return results


def main() -> None:
    inputs, folder, kinds = cases(), Path(__file__).parent, {}
    if len(sys.argv) > 1:
        inputs, folder = inputs + more_cases(), Path(sys.argv[1])
        for name in sys.argv[2:]:
            place = folder / Path(name).name
            files = ["tokenizer*.json", "special_tokens_map.json", "config.json"]
            snapshot_download(name, allow_patterns=files, local_dir=place)
            tokenizer = Tokenizer.from_file(str(place / "tokenizer.json"))
            kinds[place.name] = {"results": record(tokenizer, inputs)}
    else:
        for name, tokenizer in tiny().items():
            file = json.loads(tokenizer.to_str())
            if file["model"]["type"] == "Unigram":
                # Scores are single floats in SentencePiece and in a GGUF, and these are exact as such.
                file["model"]["vocab"] = [[t, round(s * 64) / 64] for t, s in file["model"]["vocab"]]
            results = record(Tokenizer.from_str(json.dumps(file)), inputs)
            kinds[name] = {"file": file, "results": results}
    output = json.dumps({"cases": inputs, "kinds": kinds}, separators=(",", ":"))
    (folder / "inputs.json").write_text(output + "\n")


if __name__ == "__main__":
    main()
