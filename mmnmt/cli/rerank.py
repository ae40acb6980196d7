"""mmnmt rerank"""

from collections.abc import Sequence
from pathlib import Path

from mmnmt.cli.nbest_options import add_nbest_options, check_orientation, read_list
from mmnmt.cli.parsing import Parser
from mmnmt.cli.system_cli import SystemCLI
from mmnmt.decoding import Decoder, Hypothesis, Source
from mmnmt.text.characters import is_blank
from mmnmt.text.lines import read_lines


class Command(SystemCLI):
    def add_command_arguments(self, parser: Parser) -> None:
        parser.add_argument("--source", type=Path, required=True, help="What the list translates.")
        add_nbest_options(parser, "Moses n-best lines. By default standard input.")
        parser.add_argument("--output", type=Path, help="By default standard output.")
        parser.add_argument(
            "--n_best",
            type=int,
            help="Write this many entries of each reranked list, in place of the best text.",
        )

    def given_decoder(self, languages: Sequence[str]) -> Decoder:
        options = self.config
        lines = self.read_once(lambda: list(read_lines(options.source, options.encoding)))
        self.sources, decoder = self.read_once(lambda: read_list(options, lines))
        return decoder

    def run(self) -> None:
        options = self.config
        check_orientation(self.translator.system, self.sources)
        self.translator.checked(self.sources)

        def format(source: Source, found: list[Hypothesis]) -> list[str]:
            if options.n_best is None:
                return [found[0].text]
            if is_blank(source.text):  # it was not scored
                return [own.entry.format() for own in found if own.entry]
            return [own.entry.rescored(own.total, own.features).format() for own in found if own.entry]

        self.stream([options.source, options.nbest], lambda: self.sources, format, options.n_best)
