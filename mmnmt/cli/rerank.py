"""mmnmt rerank"""

from collections.abc import Iterator
from pathlib import Path

from jsonargparse import Namespace

from mmnmt.cli.nbest_options import add_nbest_options, list_decoder
from mmnmt.cli.streaming import refuse_to_overwrite, stream
from mmnmt.cli.system_options import SystemParser
from mmnmt.decoding import ListRerank, Source
from mmnmt.decoding.list_rerank import Listed
from mmnmt.text.lines import chunks, read_lines
from mmnmt.translator import WINDOW


def run(arguments: list[str]) -> None:
    system = SystemParser("rerank", has_decoder=False)
    system.parser.add_argument("--source", type=Path, required=True, help="What the list translates.")
    add_nbest_options(system.parser, "Moses n-best lines. By default standard input.")
    system.parser.add_argument("--output", type=Path, help="By default standard output.")
    system.parser.add_argument(
        "--n_best", type=int, help="Write this many entries of each reranked list, in place of the best text."
    )
    sources: list[str] = []

    def read(options: Namespace) -> ListRerank:
        sources.extend(read_lines(options.source, options.encoding))
        return list_decoder(options, len(sources))

    loaded = system.load(arguments, read)
    options, translator, decoder = loaded.options, loaded.translator, loaded.translator.decoder
    assert isinstance(decoder, ListRerank)
    n_best = 1 if options.n_best is None else options.n_best
    decoder.check(translator.system, n_best)
    decoder.check_orientation(translator.system, sources)
    refuse_to_overwrite(options.output, [options.source, options.nbest, *loaded.files])

    def decode(window: list[Source]) -> Iterator[str]:
        for source, found in zip(window, translator.decode(window, n_best), strict=True):
            entries = [e.entry.rescored(e.total, e.features) for e in found if isinstance(e, Listed)]
            entries = entries or list(decoder.lists[source.line][:n_best])  # a blank source is not scored
            if options.n_best is None:
                yield entries[0].text if entries else ""
            else:
                yield from (entry.format() for entry in entries)

    numbered = (Source(text, line) for line, text in enumerate(sources))
    stream(loaded, chunks(numbered, WINDOW), decode, options.output, len(sources))
