"""mmnmt tune"""

from pathlib import Path

from jsonargparse import Namespace

from mmnmt.cli.nbest_options import add_nbest_options, list_decoder
from mmnmt.cli.parsing import add_pair_files
from mmnmt.cli.streaming import refuse_to_overwrite, stream
from mmnmt.cli.system_options import SystemParser
from mmnmt.decoding import ListRerank
from mmnmt.decoding.tuning import DEFAULT_RATIO
from mmnmt.errors import UserError
from mmnmt.evaluation.scores import MetricName
from mmnmt.log import log
from mmnmt.system_file import format_system, relative_to
from mmnmt.text.lines import read_pairs


def run(arguments: list[str]) -> None:
    system = SystemParser("tune")
    add_pair_files(system.parser, "--dev", "Held-out pairs")
    system.parser.add_argument(
        "--out", type=Path, help="The system file to write. By default standard output."
    )
    system.parser.add_argument(
        "--length_ratio",
        type=float,
        default=DEFAULT_RATIO,
        help="Wanted ratio of hypothesis to reference subwords.",
    )
    system.parser.add_argument(
        "--maximize",
        type=MetricName | None,
        help="Tune the word penalty and a reranker's feature weights for this score, in place of the ratio.",
    )
    add_nbest_options(system.parser, "Tune `rerank` on this n-best list of the dev source, with --maximize.")
    pairs: list[tuple[str, str]] = []

    def read(options: Namespace) -> ListRerank | None:
        pairs.extend(read_pairs(options.dev, options.encoding))
        if options.nbest is None:
            if options.feature_weights or options.source_lang or options.first_id is not None:
                raise UserError(
                    "--feature_weights, --source_lang and --first_id go with --nbest: give that too"
                )
            return None
        if not options.maximize:
            raise UserError("an n-best list is tuned for a score: add --maximize bleu, or chrf")
        decoder = list_decoder(options, len(pairs))
        if not all(decoder.lists):
            raise UserError(f"{options.nbest} must hold every dev line, to give a corpus score")
        return decoder

    loaded = system.load(arguments, read)
    options, translator = loaded.options, loaded.translator
    if isinstance(translator.decoder, ListRerank):
        translator.decoder.check_orientation(translator.system, [source for source, _ in pairs])
    refuse_to_overwrite(options.out, [*options.dev, *filter(None, [options.nbest]), *loaded.files])
    # Whatever else changes the search is stored too, since the penalty holds for this search only.
    unstored = {"word_penalty", "length_normalization"}
    stored = {
        name: options[name]
        for name in system.load_options
        if name not in unstored and options[name] != system.parser.get_default(name)
    }
    if options.plugins:
        stored["plugins"] = relative_to([Path(plugin.absolute) for plugin in options.plugins], options.out)

    def decode(pairs: list[tuple[str, str]]) -> list[str]:
        sources, references = [source for source, _ in pairs], [target for _, target in pairs]
        tuned = translator.tune(sources, references, options.length_ratio, options.maximize)
        score = "" if tuned.score is None else f" and dev {options.maximize} {tuned.score:.2f}"
        log.info(
            f"chose word penalty {tuned.word_penalty:g}, for length ratio {tuned.length_ratio:.4f}{score}"
        )
        return format_system(translator, tuned, options.out, stored).splitlines()

    stream(loaded, iter([pairs]), decode, options.out, None, show_progress=False)
