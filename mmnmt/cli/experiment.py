"""mmnmt experiment"""

import logging
from dataclasses import fields
from functools import partial
from pathlib import Path

from mmnmt.cli.parsing import command_parser
from mmnmt.cli.plugins import import_plugins, named_plugins
from mmnmt.configs_folder import SHIPPED
from mmnmt.experiment.settings import Settings
from mmnmt.experiment.study import run_member, run_study
from mmnmt.log import log


def run(arguments: list[str]) -> None:
    parser = command_parser("experiment")
    parser.add_argument(
        "--out", type=Path, required=True, help="The folder to work in. A rerun reuses what it holds."
    )
    parser.add_argument("--member", type=int | None, help="Train only this member, counted from 0, and stop.")
    parser.add_class_arguments(Settings, instantiate=False)
    options = parser.instantiate(parser.parse_args(arguments))
    settings = Settings(**{field.name: options[field.name] for field in fields(Settings)})

    # Paths in a user's config are relative to it. A shipped one has no files beside it.
    configs = [Path(path.absolute).resolve() for path in options.config or [] if path]
    is_own = configs and not configs[0].is_relative_to(SHIPPED.resolve())
    beside_config = configs[0].parent if is_own else Path()
    if settings.corpus.folder and "corpus.folder" not in parser.uses:
        settings.corpus.folder = str(beside_config / settings.corpus.folder)
    settings.plugins = list(map(str, named_plugins(arguments)))
    import_plugins(map(Path, settings.plugins))

    if options.member is not None:
        log.info(f"{run_member(settings, beside_config, options.out, options.member).name} is trained")
        return
    results = run_study(settings, beside_config, options.out, partial(_set_up_worker, settings.plugins))
    print(f"\n{settings.title}\n\nThe first test sentences, by {results['systems'][-1]['name']}:\n")
    for sample in results["samples"]:
        print(f"  {sample['source']}\n    {sample['translation']}")
    systems = results["systems"] + results["students"]
    width = max(len(system["name"]) for system in systems) + 2
    print(f"\n  {'system':<{width}}{'dev BLEU':>9}{'test BLEU':>11}")
    for system in systems:
        print(f"  {system['name']:<{width}}{system['dev_bleu']:9.1f}{system['bleu']:11.1f}")
    for warning in results["data"]["warnings"]:
        print(f"\nNote: {warning}")
    print(f"\nReport: {options.out / 'report.html'}\nBest on dev: {results['command']}")


def _set_up_worker(plugins: list[str]) -> None:
    """A new process has neither this one's plug-ins nor its log handler."""
    logging.basicConfig(format="mmnmt: %(message)s")
    log.setLevel(logging.INFO)
    import_plugins(map(Path, plugins))
