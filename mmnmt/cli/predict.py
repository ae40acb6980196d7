"""mmnmt predict"""

import sys
from collections.abc import Iterator
from pathlib import Path

from mmnmt.cli.parsing import Parser
from mmnmt.cli.system_cli import SystemCLI
from mmnmt.decoding import Hypothesis, Source
from mmnmt.errors import require_range
from mmnmt.text.lines import read_lines
from mmnmt.text.nbest import NbestEntry
from mmnmt.translator import WINDOW


class Command(SystemCLI):
    def add_command_arguments(self, parser: Parser) -> None:
        parser.add_argument("--input", type=Path, help="One sentence a line. By default standard input.")
        parser.add_argument("--output", type=Path, help="By default standard output.")
        parser.add_argument(
            "--n_best", type=int, help="Write this many Moses n-best lines for each input line."
        )
        parser.add_argument(
            "--window",
            type=int,
            help=f"Lines to read before answering: {WINDOW} by default, and 1 at a terminal.",
        )

    def run(self) -> None:
        options = self.config
        is_typed = options.input is None and sys.stdin.isatty()
        window = (1 if is_typed else WINDOW) if options.window is None else options.window
        require_range("window", window, 1, 1_000_000)

        def read() -> Iterator[Source]:
            return (Source(text, n) for n, text in enumerate(read_lines(options.input, options.encoding)))

        def format(source: Source, found: list[Hypothesis]) -> list[str]:
            if options.n_best is None:
                return [found[0].text]
            return [NbestEntry(source.line, own.text, own.features, own.total).format() for own in found]

        self.stream([options.input], read, format, options.n_best, window)
