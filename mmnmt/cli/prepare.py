"""mmnmt prepare"""

from pathlib import Path

from mmnmt.cli.parsing import add_columns, add_pair_files, command_parser
from mmnmt.data.corpus import read_pipeline
from mmnmt.data.prepare import prepare
from mmnmt.text.pipeline import TextPipeline


def load_pipeline(path: Path) -> TextPipeline:
    """From a prepared corpus or a checkpoint."""
    if path.is_dir():
        return read_pipeline(path)
    from mmnmt.checkpoint import read_text_pipeline  # imports torch

    return read_text_pipeline(path)


def run(arguments: list[str]) -> None:
    parser = command_parser("prepare")
    add_pair_files(parser, "--train", "Training pairs")
    add_pair_files(parser, "--dev", "Held-out pairs, for validation and tuning")
    add_columns(parser)
    parser.add_function_arguments(prepare, skip={"train", "dev", "text", "columns"}, as_group=False)
    parser.add_argument(
        "--text_from",
        type=Path,
        help="Reuse the text pipeline of this checkpoint or corpus, as fine-tuning needs.",
    )
    options = parser.parse_args(arguments).as_dict()
    del options["config"]
    text_from = options.pop("text_from")
    summary = prepare(**options, text=text_from and load_pipeline(text_from))
    rows = {
        "training pairs kept": summary.pairs_kept,
        "dropped, blank side": summary.pairs_dropped["blank side"],
        f"dropped, over {options['max_length']} subwords": summary.pairs_dropped["too long"],
        "dev pairs kept": summary.dev_pairs,
        "dev pairs dropped, blank side": summary.dev_pairs_blank,
        "dev sources also in training": summary.dev_sources_in_training,
        "dev pairs also in training": summary.dev_pairs_in_training,
        "source types": summary.source_types,
        "target types": summary.target_types,
    }
    print(*(f"{name:<32}{count:>10,}" for name, count in rows.items()), sep="\n")
