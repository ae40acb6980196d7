"""Race an imported model against CTranslate2, from text to text. Needs `pip install ctranslate2`.

    python benchmarks/pretrained.py google-t5/t5-small news.en news.de

Both search with beam 4 and translate each line whole. Short trials find CTranslate2's best batch size, and
the best use of the cores. Each row's contestants then run in turn, and medians count.
"""

import argparse
import logging
import os
import time
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

import ctranslate2
import sacrebleu
import torch
from transformers import AutoTokenizer

from mmnmt import Translator
from mmnmt.decoding import Beam
from mmnmt.pretrained.importing import import_model

BEAM_SIZE, OUR_BATCH_SIZE, PROMPT = 4, 64, "translate English to German: "
ROWS = {  # CTranslate2's precision, mmnmt's options, and whether lines come one at a time
    "file": ("int8", [{"fast": True, "compile": True}, {"fast": True}], False),
    "single": ("int8", [{"fast": True, "compile": True}, {"fast": True}], True),
    "float32": ("float32", [{"compile": True}, {}], False),
}


class Plan(NamedTuple):
    translators: int  # batches under way at once
    threads: int  # of each translator
    batch_size: int  # with 1, each line is a call of its own

    def __str__(self):
        return f"cores {self.translators}x{self.threads}, batch {self.batch_size}"


def peer(name, folder, precision):
    if not folder.exists():
        ctranslate2.converters.TransformersConverter(name).convert(str(folder))
    tokenizer = AutoTokenizer.from_pretrained(name)

    @cache
    def load(translators, threads):
        return ctranslate2.Translator(
            str(folder), compute_type=precision, inter_threads=translators, intra_threads=threads
        )

    def translate(plan, lines):
        ids = tokenizer([PROMPT + line for line in lines])["input_ids"]
        sources = list(map(tokenizer.convert_ids_to_tokens, ids))
        translator = load(plan.translators, plan.threads)
        results = translator.translate_batch(sources, beam_size=BEAM_SIZE, max_batch_size=plan.batch_size)
        written = [tokenizer.convert_tokens_to_ids(result.hypotheses[0]) for result in results]
        return tokenizer.batch_decode(written, skip_special_tokens=True)

    return translate


def ours(checkpoint, options, uses_onednn=True):
    """Without oneDNN, float32 products go to MKL."""
    decoder = Beam(beam_size=BEAM_SIZE)
    translator = Translator.load(
        checkpoint, decoder, batch_size=OUR_BATCH_SIZE, split_sentences=False, device="cpu", **options
    )

    def translate(plan, lines):
        torch.set_num_threads(plan.translators * plan.threads)
        torch.backends.mkldnn.enabled = uses_onednn  # also for the weights, which the first call packs
        return translator.translate(lines)

    return translate


def run(translate, plan, lines):
    """Lines a second, and their translations."""
    calls = [lines] if plan.batch_size > 1 else [[line] for line in lines]
    began = time.perf_counter()
    outputs = [text for call in calls for text in translate(plan, call)]
    return len(lines) / (time.perf_counter() - began), outputs


def best_plan(translate, plans, other_batch_sizes, sources):
    """The fastest of `plans`, and then its best batch size."""
    by_length = sorted(sources, key=len)

    @cache
    def trial(plan):
        """On lines of middling length, whose batches are as even as those of the whole text."""
        count = max(len(sources) // 8, plan.translators * plan.batch_size)
        return run(translate, plan, by_length[max(0, len(sources) - count) // 2 :][:count])[0]

    def fastest(candidates):
        return max(candidates, key=trial) if len(candidates) > 1 else candidates[0]

    for plan in plans:
        run(translate, plan, sources[:8])  # loads, and compiles
    best = fastest(plans)
    return fastest([best, *(best._replace(batch_size=size) for size in other_batch_sizes)])


def race(field, sources, references, cores, is_single, rounds):
    """The peer comes first."""
    if is_single:
        peer_choices = our_choices = [Plan(1, 1, 1), Plan(1, cores, 1)], ()
    else:
        peer_choices = [Plan(cores, 1, 32), Plan(1, cores, 32)], (16, 64)
        our_choices = [Plan(cores, 1, OUR_BATCH_SIZE)], ()  # it shares the cores out itself
    plans = {
        name: best_plan(translate, *(our_choices if place else peer_choices), sources)
        for place, (name, translate) in enumerate(field.items())
    }
    rates, outputs = {name: [] for name in field}, {}
    for _ in range(rounds):
        for name, translate in field.items():
            rate, outputs[name] = run(translate, plans[name], sources)
            rates[name].append(rate)
    baseline = median(next(iter(rates.values())))
    for name, own in rates.items():
        bleu = sacrebleu.corpus_bleu(outputs[name], [references]).score
        speed = f"{median(own):7.1f} a second {median(own) / baseline:6.2f}x"
        print(f"  {name:<28}{speed}  BLEU {bleu:.2f}  {plans[name]}", flush=True)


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
        field = {f"CTranslate2 {precision}": peer(options.name, folder / "ctranslate2", precision)}
        field |= {" --".join(["mmnmt", *own]): ours(checkpoint, own) for own in variants}
        if precision == "float32":  # shows how much of a lead is the library's, and how much is mmnmt's
            field["mmnmt without oneDNN"] = ours(checkpoint, {}, uses_onednn=False)
        lines = slice(0, options.lines, 20 if is_single else 1)
        print(row, flush=True)
        texts = (path.read_text("utf-8").splitlines()[lines] for path in (options.source, options.reference))
        race(field, *texts, options.threads, is_single, options.rounds)


if __name__ == "__main__":
    main()
