"""mmnmt average"""

from pathlib import Path

from mmnmt.averaging import average_checkpoints
from mmnmt.cli.parsing import command_parser, normalized
from mmnmt.errors import UserError
from mmnmt.log import log


def run(arguments: list[str]) -> None:
    parser = command_parser("average")
    parser.add_argument(
        "--models", type=Path, nargs="+", required=True, metavar="CHECKPOINT", help="Checkpoints of one run."
    )
    parser.add_argument("--out", type=Path, required=True, help="The checkpoint to write.")
    parser.add_argument("--overwrite", type=bool, default=False, help="Replace that file if it exists.")
    options = parser.parse_args(normalized(arguments))
    if options.out.exists() and not options.overwrite:
        raise UserError(f"{options.out} exists: name another file, or pass --overwrite true")
    average_checkpoints(options.models, options.out)
    log.info(f"wrote {options.out}. Its word penalty is untuned: `mmnmt tune` finds it")
