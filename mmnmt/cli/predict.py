"""mmnmt predict"""

import sys
from collections.abc import Iterator
from pathlib import Path

from mmnmt.cli.streaming import refuse_to_overwrite, stream
from mmnmt.cli.system_options import SystemParser
from mmnmt.decoding import Source
from mmnmt.errors import require_range
from mmnmt.text.lines import chunks, read_lines
from mmnmt.text.nbest import NbestEntry
from mmnmt.translator import WINDOW


def run(arguments: list[str]) -> None:
    system = SystemParser("predict")
    system.parser.add_argument("--input", type=Path, help="One sentence a line. By default standard input.")
    system.parser.add_argument("--output", type=Path, help="By default standard output.")
    system.parser.add_argument(
        "--n_best", type=int, help="Write this many Moses n-best lines for each input line."
    )
    system.parser.add_argument(
        "--window",
        type=int,
        help=f"Lines to read before answering: {WINDOW} by default, and 1 at a terminal.",
    )
    loaded = system.load(arguments)
    options, translator = loaded.options, loaded.translator
    n_best = 1 if options.n_best is None else options.n_best
    translator.decoder.check(translator.system, n_best)
    refuse_to_overwrite(options.output, [options.input, *loaded.files])
    is_typed = options.input is None and sys.stdin.isatty()
    window = (1 if is_typed else WINDOW) if options.window is None else options.window
    require_range("window", window, 1, 1_000_000)

    # A file is read through first, so that a bad line is found before the work and not after it.
    total = None
    if options.input and not options.input.is_fifo() and not options.input.is_char_device():
        total = sum(1 for _ in read_lines(options.input, options.encoding))

    def decode(sources: list[Source]) -> Iterator[str]:
        for source, entries in zip(sources, translator.decode(sources, n_best), strict=True):
            if options.n_best is None:
                yield entries[0].text
            else:
                yield from (
                    NbestEntry(source.line, entry.text, entry.features, entry.total).format()
                    for entry in entries
                )

    sources = (Source(text, line) for line, text in enumerate(read_lines(options.input, options.encoding)))
    stream(loaded, chunks(sources, window), decode, options.output, total, show_progress=not is_typed)
