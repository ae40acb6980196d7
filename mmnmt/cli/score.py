"""mmnmt score"""

from pathlib import Path

from mmnmt.cli.streaming import refuse_to_overwrite, stream
from mmnmt.cli.system_options import SystemParser
from mmnmt.decoding import Source
from mmnmt.errors import UserError
from mmnmt.text.lines import chunks
from mmnmt.text.pairs import read_pairs
from mmnmt.translator import WINDOW


def run(arguments: list[str]) -> None:
    system = SystemParser("score")
    system.parser.add_argument("--source", type=Path, required=True, help="Source sentences, one a line.")
    system.parser.add_argument("--target", type=Path, required=True, help="The translations to score.")
    system.parser.add_argument("--output", type=Path, help="By default standard output.")
    loaded = system.load(arguments)
    options = loaded.options
    if len(loaded.translator.system.directions) > 1:
        raise UserError(
            "score takes one ensemble, but the models have both directions: score each direction alone"
        )
    refuse_to_overwrite(options.output, [options.source, options.target, *loaded.files])

    def decode(window: list[tuple[int, tuple[str, str]]]) -> list[str]:
        sources = [Source(source, line) for line, (source, _) in window]
        return [
            f"{score:.6f}"
            for score in loaded.translator.force(sources, [target for _, (_, target) in window])
        ]

    pairs = enumerate(
        read_pairs(
            [options.source, options.target],
            [options.encoding] * 2,
            loaded.translator.system.models[0].text.languages,
        )
    )
    stream(loaded, chunks(pairs, WINDOW), decode, options.output, None)
