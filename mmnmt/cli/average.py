"""mmnmt average"""

from pathlib import Path

from mmnmt.averaging import average_checkpoints
from mmnmt.checkpoint import require_replaceable, write_checkpoint
from mmnmt.cli.parsing import command_parser
from mmnmt.cli.plugins import add_plugins, import_plugins, named_plugins
from mmnmt.files import refuse_to_overwrite
from mmnmt.log import log


def run(arguments: list[str]) -> None:
    parser = command_parser("average")
    parser.add_argument(
        "--models", type=Path, nargs="+", required=True, metavar="CHECKPOINT", help="Checkpoints of one run."
    )
    parser.add_argument("--out", type=Path, required=True, help="The checkpoint to write.")
    parser.add_argument("--overwrite", type=bool, default=False, help="Replace that checkpoint if it exists.")
    add_plugins(parser)
    options = parser.parse_args(arguments)
    import_plugins(named_plugins(arguments))
    refuse_to_overwrite(options.out, options.models)
    require_replaceable(options.out, options.overwrite)
    write_checkpoint(average_checkpoints(options.models), options.out)
    log.info(f"wrote {options.out}. Its word penalty is untuned: `mmnmt tune` finds it")
