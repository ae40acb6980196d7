"""mmnmt score"""

from collections.abc import Iterator
from pathlib import Path

from mmnmt.cli.parsing import Parser, add_translation_encoding
from mmnmt.cli.system_cli import SystemCLI
from mmnmt.decoding import Hypothesis, Source
from mmnmt.text.pairs import read_pairs


class Command(SystemCLI):
    def add_command_arguments(self, parser: Parser) -> None:
        parser.add_argument("--source", type=Path, required=True, help="Source sentences, one a line.")
        parser.add_argument("--target", type=Path, required=True, help="The translations to score.")
        parser.add_argument("--output", type=Path, help="By default standard output.")
        add_translation_encoding(parser)

    def run(self) -> None:
        options, files = self.config, [self.config.source, self.config.target]
        self.model.translator, languages = self.translator.scorer(), self.translator.system.languages

        def read() -> Iterator[Source]:
            pairs = read_pairs(files, [options.encoding, options.translation_encoding], languages)
            return (Source(source, line, [Hypothesis(target)]) for line, (source, target) in enumerate(pairs))

        self.stream(files, read, lambda _, found: [f"{found[0].total:.6f}"])
