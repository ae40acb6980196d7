"""mmnmt tune"""

from pathlib import Path

from jsonargparse import Namespace

from mmnmt.cli.nbest_options import add_nbest_options, list_decoder
from mmnmt.cli.parsing import add_pair_files
from mmnmt.cli.streaming import refuse_to_overwrite, stream
from mmnmt.cli.system_options import SystemParser
from mmnmt.decoding import ListRerank
from mmnmt.errors import UserError
from mmnmt.log import log
from mmnmt.system_file import format_system, relative_to
from mmnmt.text.pairs import corpus_files, read_corpora
from mmnmt.tuning.tuner import Goal


def run(arguments: list[str]) -> None:
    system = SystemParser("tune")
    add_pair_files(system.parser, "--dev", "Held-out pairs")
    system.parser.add_argument(
        "--out", type=Path, help="The system file to write. By default standard output."
    )
    system.parser.add_class_arguments(Goal, instantiate=False, as_group=False)
    add_nbest_options(system.parser, "Tune `rerank` on this n-best list of the dev source, with --maximize.")
    pairs: list[tuple[str, str]] = []

    def read(options: Namespace) -> ListRerank | None:
        pairs.extend(read_corpora(options.dev, options.encoding))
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
    refuse_to_overwrite(
        options.out, [*corpus_files(options.dev), *filter(None, [options.nbest]), *loaded.files]
    )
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
        goal = Goal(options.length_ratio, options.maximize, options.length_unit)
        tuned = translator.tune(sources, references, **vars(goal))
        log.info(f"chose {tuned.describe(goal)}")
        return format_system(translator, tuned, options.out, stored).splitlines()

    stream(loaded, iter([pairs]), decode, options.out, None, show_progress=False)
