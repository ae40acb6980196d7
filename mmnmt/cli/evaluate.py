"""mmnmt evaluate"""

import json
from dataclasses import asdict
from pathlib import Path
from unicodedata import is_normalized

from mmnmt.cli.parsing import add_encoding, add_translation_encoding, command_parser
from mmnmt.cli.prepare import load_pipeline
from mmnmt.errors import UserError
from mmnmt.evaluation.scores import Evaluator, paper_bleu
from mmnmt.files import can_reread
from mmnmt.log import log
from mmnmt.text.bpe_tokenizer import BpeTokenizer
from mmnmt.text.characters import is_blank
from mmnmt.text.languages import announce_if_foreign, announce_if_unknown, language_code
from mmnmt.text.lines import check_aligned, read_lines
from mmnmt.text.pairs import refuse_tsv

_COLUMNS = [  # key, heading, decimals
    ("bleu", "BLEU", 2),
    ("bleu_interval", "+/-", 2),
    ("bleu_p_value", "p", 3),
    ("chrf", "chrF", 2),
    ("chrf_interval", "+/-", 2),
    ("chrf_p_value", "p", 3),
    ("length_ratio", "ratio", 3),
    ("paper_bleu", "paper", 2),
]


def run(arguments: list[str]) -> None:
    parser = command_parser("evaluate")
    parser.add_argument(
        "translations", type=Path, nargs="*", help="Files to score. By default standard input."
    )
    parser.add_argument(
        "--reference",
        type=Path,
        nargs=1,
        required=True,
        help="The reference translations. Repeat it for several.",
    )
    parser.add_argument(
        "--target_lang", required=True, help="Their language code, which picks the tokenizer."
    )
    parser.add_argument(
        "--pretokenized", type=bool, default=False, help="Score the given tokens as they are."
    )
    parser.add_argument(
        "--paper_bleu",
        type=Path,
        metavar="CHECKPOINT_OR_CORPUS",
        help="Also give the paper's BLEU, on this pipeline's tokenised and truecased words.",
    )
    parser.add_argument(
        "--significance",
        type=bool,
        default=False,
        help="Test each file against the first by paired bootstrap.",
    )
    parser.add_argument("--json", type=bool, default=False, help="Print JSON in place of a table.")
    add_encoding(parser)
    add_translation_encoding(parser)
    options = parser.parse_args(arguments)

    language = options.target_lang
    announce_if_unknown(language)
    references = [list(read_lines(path, options.encoding)) for path in options.reference]
    for path, lines in zip(options.reference, references, strict=True):
        refuse_tsv(path, [lines])
        announce_if_foreign(lines[:200], language, path)
    if options.translations and can_reread(None):
        log.warning(
            f"scoring {options.translations[0]}, not standard input. Each reference needs its own --reference"
        )
    outputs = {
        str(path or "standard input"): list(read_lines(path, options.translation_encoding))
        for path in options.translations or [None]
    }
    _align([*zip(options.reference, references, strict=True), *outputs.items()])
    evaluator = Evaluator(references, language, options.pretokenized)
    results = {name: asdict(evaluator.score(lines)) for name, lines in outputs.items()}
    if options.paper_bleu:
        target = load_pipeline(options.paper_bleu).target
        if not isinstance(target, BpeTokenizer) or target.language != language_code(language):
            raise UserError(f"{options.paper_bleu} has no word rules for the target language {language}")
        for name, lines in outputs.items():
            results[name]["paper_bleu"] = paper_bleu(lines, references, target.rules)
    if options.significance:
        if len(outputs) < 2:
            raise UserError("--significance compares files with the first: give at least two")
        for name, comparison in zip(outputs, evaluator.compare(list(outputs.values())), strict=True):
            results[name] |= asdict(comparison)

    if options.json:
        print(json.dumps(results, indent=2, ensure_ascii=False))
        return
    *_, last = results.values()  # the first has no p-values
    columns = [(key, heading, digits) for key, heading, digits in _COLUMNS if last.get(key) is not None]
    print(*(f"{heading:>7}" for _, heading, _ in columns), " file")
    for name, scores in results.items():
        cells = ("-" if scores[key] is None else f"{scores[key]:.{digits}f}" for key, _, digits in columns)
        print(*(f"{cell:>7}" for cell in cells), f" {name}")
    print(f"\nBLEU {last['bleu_signature']}\nchrF {last['chrf_signature']}")


def _align(files: list[tuple[str | Path, list[str]]]) -> None:
    """Delete the blank lines that only some files have at their ends, and refuse any other difference."""
    shortest = min(len(lines) for _, lines in files)
    if all(is_blank(line) for _, lines in files for line in lines[shortest:]):
        for _, lines in files:
            del lines[shortest:]
    for name, lines in files:
        check_aligned([name, files[0][0]], [len(lines), len(files[0][1])])
    # sacreBLEU compares code points, and the signature promises its figure.
    decomposed = [name for name, lines in files if not is_normalized("NFC", "\n".join(lines))]
    if 0 < len(decomposed) < len(files):
        log.warning(
            f"{decomposed[0]} is not in Unicode's form NFC, as another file is, so words that look alike "
            "may not match: convert it"
        )
