"""mmnmt average"""

from pathlib import Path

from mmnmt.averaging import average_checkpoints
from mmnmt.checkpoint import read_checkpoint, write_checkpoint
from mmnmt.cli.parsing import command_parser
from mmnmt.cli.plugins import add_plugins, import_plugins, named_plugins
from mmnmt.errors import UserError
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
    if options.out.exists():
        _require_replaceable(options.out, options.overwrite)
    write_checkpoint(average_checkpoints(options.models), options.out)
    log.info(f"wrote {options.out}. Its word penalty is untuned: `mmnmt tune` finds it")


def _require_replaceable(out: Path, overwrite: bool) -> None:
    if not overwrite:
        raise UserError(f"{out} exists: name another file, or pass --overwrite true")
    try:
        read_checkpoint(out)
    except UserError:
        raise UserError(
            f"{out} does not open as a checkpoint, and --overwrite replaces nothing else: name another file"
        ) from None
