"""mmnmt tune"""

from pathlib import Path

from mmnmt.cli.parsing import add_pair_files
from mmnmt.cli.streaming import refuse_to_overwrite, stream
from mmnmt.cli.system_options import SystemParser
from mmnmt.decoding.tuning import DEFAULT_RATIO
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
    loaded = system.load(arguments)
    options, translator = loaded.options, loaded.translator
    refuse_to_overwrite(options.out, [*options.dev, *loaded.files])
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
        tuned = translator.tune(
            [source for source, _ in pairs], [target for _, target in pairs], options.length_ratio
        )
        log.info(f"chose word penalty {tuned.word_penalty:g}, for a length ratio of {tuned.length_ratio:.4f}")
        return format_system(translator, tuned, options.out, stored).splitlines()

    stream(
        loaded,
        iter([list(read_pairs(options.dev, options.encoding))]),
        decode,
        options.out,
        None,
        show_progress=False,
    )
