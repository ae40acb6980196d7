"""Lines that are harmless on a CPU, each planted in a step of beam search. A device refuses some."""

from functools import partial
from unittest.mock import patch

import torch
from torch.nn.utils.rnn import pack_padded_sequence

from mmnmt.search.constraints import Constraints
from simulated.scenarios import SCENARIOS

# Each is given the step's (N, V) log-probabilities.
_LINES = {
    "cpu_operand": lambda values: values + torch.zeros(values.shape[1]),
    "cpu_gather": lambda values: values.gather(1, torch.tensor([[0]])),
    "numpy": lambda values: values.numpy(),
    "device_lengths": lambda values: torch._pack_padded_sequence(values, _lengths(values), True),
    "take": lambda values: values.take(_lengths(values)),
    "float64": lambda values: values.double(),
    "cpu_scalar": lambda values: values * torch.tensor(2.0),
    "cpu_indices": lambda values: values[torch.tensor([0])],
    "cpu_lengths": lambda values: pack_padded_sequence(values, _lengths(values).cpu(), batch_first=True),
}


def _lengths(values):
    return values.new_ones(len(values), dtype=torch.int64)


def _search_with(line, setting):
    apply = Constraints.apply

    def with_line(constraints, log_probabilities, *more):
        line(log_probabilities)
        return apply(constraints, log_probabilities, *more)

    with patch.object(Constraints, "apply", with_line):
        return SCENARIOS["beam-lstm-exact"](setting)


FAULTS = {name: partial(_search_with, line) for name, line in _LINES.items()}
