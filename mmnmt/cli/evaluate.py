"""mmnmt evaluate"""

import json
from dataclasses import asdict
from pathlib import Path

from mmnmt.cli.parsing import add_encoding, command_parser, normalized
from mmnmt.errors import UserError
from mmnmt.evaluation.scores import Evaluator
from mmnmt.text.languages import language_code
from mmnmt.text.lines import check_aligned, read_lines


def run(arguments: list[str]) -> None:
    parser = command_parser("evaluate")
    parser.add_argument(
        "translations", type=Path, nargs="*", help="Files to score. By default standard input."
    )
    parser.add_argument("--reference", type=Path, required=True, help="The reference translations.")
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
    parser.add_argument("--json", type=bool, default=False, help="Print JSON in place of a table.")
    add_encoding(parser)
    options = parser.parse_args(normalized(arguments))

    language, paper_rules = language_code(options.target_lang), None
    if options.paper_bleu:
        from mmnmt.cli.pipelines import load_pipeline

        paper_rules = load_pipeline(options.paper_bleu).target.rules
        if paper_rules.language != language:
            raise UserError(
                f"{options.paper_bleu} has the target language {paper_rules.language}, not {language}"
            )
    references = list(read_lines(options.reference, options.encoding))
    outputs = {
        str(path or "standard input"): list(read_lines(path, options.encoding))
        for path in options.translations or [None]
    }
    for name, lines in outputs.items():
        check_aligned([name, options.reference], [len(lines), len(references)])
    evaluator = Evaluator(references, language, options.pretokenized, paper_rules)
    results = {name: evaluator.score(lines) for name, lines in outputs.items()}

    if options.json:
        print(
            json.dumps(
                {name: asdict(scores) for name, scores in results.items()}, indent=2, ensure_ascii=False
            )
        )
        return
    print(f"{'BLEU':>6}  {'chrF':>6}  {'ratio':>6}  {'paper BLEU  ' if paper_rules else ''}file")
    for name, scores in results.items():
        paper = f"{scores.paper_bleu:10.2f}  " if paper_rules else ""
        print(f"{scores.bleu:6.2f}  {scores.chrf:6.2f}  {scores.length_ratio:6.3f}  {paper}{name}")
    print(f"\nBLEU {scores.bleu_signature}\nchrF {scores.chrf_signature}")
