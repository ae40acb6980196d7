"""An experiment's raw German translations, scored as Multi30k's published results are.

    python benchmarks/multi30k_bleu.py run test_2016_flickr.lc.norm.tok.de

They are lowercased, then normalised and tokenised by Moses's rules, to match the corpus's own references.
"""

import argparse
import json
from pathlib import Path

from sacrebleu.metrics import BLEU
from sacremoses import MosesPunctNormalizer, MosesTokenizer


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, help="The experiment's folder.")
    parser.add_argument("references", type=Path)
    options = parser.parse_args()

    normalizer, tokenizer = MosesPunctNormalizer("de"), MosesTokenizer("de")
    bleu = BLEU(tokenize="none", force=True, references=[options.references.read_text("utf-8").splitlines()])
    print("| System | Dev BLEU, raw | Test BLEU, raw | Test BLEU, tokenised |\n|---|---|---|---|")
    for system in json.loads((options.run / "results.json").read_bytes())["systems"]:
        lines = (options.run / system["translations"]).read_text("utf-8").splitlines()
        tokenized = [
            tokenizer.tokenize(normalizer.normalize(line.lower()), return_str=True) for line in lines
        ]
        scores = system["dev_bleu"], system["bleu"], bleu.corpus_score(tokenized, None).score
        print(f"| {system['name']} |", *(f"{score:.1f} |" for score in scores))


if __name__ == "__main__":
    main()
