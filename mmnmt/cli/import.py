"""mmnmt import"""

from mmnmt.checkpoint import require_replaceable
from mmnmt.cli.parsing import command_parser
from mmnmt.log import log
from mmnmt.pretrained.importing import import_model


def run(arguments: list[str]) -> None:
    parser = command_parser("import")
    parser.add_argument("name", type=str, help="The model's name on Hugging Face, or its folder.")
    parser.add_function_arguments(import_model, skip={"name"}, as_group=False)
    parser.add_argument("--overwrite", type=bool, default=False, help="Replace that checkpoint if it exists.")
    options = parser.parse_args(arguments)
    require_replaceable(options.out, options.overwrite)
    origin = import_model(options.name, options.source_lang, options.target_lang, options.out, options.prompt)
    log.info(f"wrote {options.out}. The model's licence is {origin['licence'] or 'not stated in its card'}")
