"""What an accelerator refuses."""

from dataclasses import dataclass
from importlib.resources import files

import torch
import yaml


class Refused(RuntimeError):
    """The real device would have raised an error here."""


@dataclass(frozen=True)
class Rules:
    """What a device lacks. All of them also refuse operands on the CPU."""

    missing_operators: frozenset = frozenset()
    missing_dtypes: frozenset = frozenset()


def cuda():
    return Rules()


def mps():
    return Rules(_operators_without_kernel("MPS"), frozenset({torch.float64, torch.complex128}))


RULE_SETS = {"cuda": cuda, "mps": mps}


def _operators_without_kernel(backend):
    """By the table from which the installed torch's dispatcher was generated."""
    table = files("torchgen") / "packaged/ATen/native/native_functions.yaml"
    entries = yaml.load(table.read_bytes(), yaml.CSafeLoader)
    by_name = {entry["func"].partition("(")[0]: entry for entry in entries}

    def backends(entry):
        own = {name for names in entry.get("dispatch", ()) for name in names.split(", ")}
        delegate = entry.get("structured_delegate")  # the `out=` form, whose kernels it shares
        return own | backends(by_name[delegate]) if delegate else own

    def is_missing(entry):
        names = backends(entry)
        is_composite = not names or any(name.startswith("Composite") for name in names)
        return not is_composite and backend not in names

    return frozenset(f"aten::{name}" for name, entry in by_name.items() if is_missing(entry))
