"""Race an imported model against CTranslate2, from text to text. Needs `pip install ctranslate2`.

    python benchmarks/pretrained.py google-t5/t5-small news.en news.de

Both search with beam 4 and translate each line whole. Each row's contestants run in turn, and medians count.
"""

import argparse
import logging
import os
import time
from pathlib import Path
from statistics import median

import ctranslate2
import sacrebleu
import torch
from transformers import AutoTokenizer

from mmnmt import Translator
from mmnmt.decoding import Beam
from mmnmt.pretrained.importing import import_model

BEAM_SIZE, PROMPT = 4, "translate English to German: "
ROWS = {  # CTranslate2's precision, mmnmt's options, and whether lines come one at a time
    "file": ("int8", [{"fast": True, "compile": True}, {"fast": True}], False),
    "single": ("int8", [{"fast": True, "compile": True}, {"fast": True}], True),
    "float32": ("float32", [{"compile": True}, {}], False),
}


def peer(name, folder, precision, threads, is_single):
    """A batch on each core is its fastest for a file, and all cores on the one batch for a single line."""
    if not folder.exists():
        ctranslate2.converters.TransformersConverter(name).convert(str(folder))
    cores = {"inter_threads": 1 if is_single else threads, "intra_threads": threads if is_single else 1}
    translator = ctranslate2.Translator(str(folder), compute_type=precision, **cores)
    tokenizer = AutoTokenizer.from_pretrained(name)

    def translate(lines):
        ids = tokenizer([PROMPT + line for line in lines])["input_ids"]
        sources = list(map(tokenizer.convert_ids_to_tokens, ids))
        results = translator.translate_batch(sources, beam_size=BEAM_SIZE, max_batch_size=32)
        written = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return tokenizer.batch_decode(written, skip_special_tokens=True)

    return translate


def race(field, sources, references, is_single, rounds):
    calls = [[line] for line in sources] if is_single else [sources]
    rates, outputs = {name: [] for name in field}, {}
    for translate in field.values():
        translate(sources[:8])  # loads, and compiles
    for _ in range(rounds):
        for name, translate in field.items():
            began = time.perf_counter()
            outputs[name] = [text for lines in calls for text in translate(lines)]
            rates[name].append(len(sources) / (time.perf_counter() - began))
    baseline = median(next(iter(rates.values())))
    for name, own in rates.items():
        bleu = sacrebleu.corpus_bleu(outputs[name], [references]).score
        print(
            f"  {name:<28}{median(own):7.1f} a second {median(own) / baseline:6.2f}x  BLEU {bleu:.2f}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("name", help="A T5 model on Hugging Face.")
    parser.add_argument("source", type=Path, help="English.")
    parser.add_argument("reference", type=Path, help="German.")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--lines", type=int, default=1000, help="A twentieth of them go one at a time.")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--work", type=Path, default=Path("benchmark-run"), help="For the converted models.")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    logging.getLogger("mmnmt").setLevel(logging.ERROR)

    (folder := options.work / Path(options.name).name).mkdir(parents=True, exist_ok=True)
    if not (checkpoint := folder / "mmnmt.ckpt").exists():
        import_model(options.name, "en", "de", checkpoint, PROMPT)
    for row in options.rows:
        precision, variants, is_single = ROWS[row]
        field = {
            f"CTranslate2 {precision}": peer(
                options.name, folder / "ctranslate2", precision, options.threads, is_single
            )
        }
        for own in variants:
            translator = Translator.load(
                checkpoint, Beam(beam_size=BEAM_SIZE), split_sentences=False, device="cpu", **own
            )
            field[" --".join(["mmnmt", *own])] = translator.translate
        lines = slice(0, options.lines, 20 if is_single else 1)
        print(row, flush=True)
        texts = (path.read_text("utf-8").splitlines()[lines] for path in (options.source, options.reference))
        race(field, *texts, is_single, options.rounds)


if __name__ == "__main__":
    main()
