"""python -m simulated RULE_SET RUN_FOLDER FOLDER: runs everything on the device, into FOLDER/results.json."""

import io
import json
import sys
import traceback
from contextlib import redirect_stderr
from functools import partial
from pathlib import Path

from conftest import Run

from simulated import counts
from simulated.accelerator import register_with_lightning
from simulated.device import install, tally
from simulated.faults import FAULTS
from simulated.library_calls import library_calls
from simulated.rules import RULE_SETS
from simulated.scenarios import SCENARIOS, Setting


def outcome(work):
    """One failure must not hide the other results."""
    before, messages = tally["launches"], io.StringIO()
    try:
        with redirect_stderr(messages):
            return {"result": work(), "launches": tally["launches"] - before}
    except Exception:
        return {"error": messages.getvalue() + traceback.format_exc()}


def main(rule_set, run_folder, folder):
    device = install(RULE_SETS[rule_set]())
    register_with_lightning(device)
    setting = Setting(str(device), Run(Path(run_folder)), Path(folder))
    works = {name: partial(scenario, setting) for name, scenario in (SCENARIOS | FAULTS).items()}
    if rule_set == "cuda":  # the counts are the same under any rules
        works |= {
            own.__name__: partial(own, device) for own in (counts.of_steps, counts.of_single_operations)
        }
        works["library_calls"] = partial(library_calls, setting)
    results = {name: outcome(work) for name, work in works.items()}
    (setting.folder / "results.json").write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
