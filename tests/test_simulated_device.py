"""Decoding and training on a simulated accelerator. Registering one is global, so it has its own process."""

import json
import os
import sys
from functools import cache
from pathlib import Path

import pytest
from conftest import finish, start
from simulated.counts import NETWORKS
from simulated.rules import RULE_SETS
from simulated.scenarios import SCENARIOS, Setting

from mmnmt.training import muon


@pytest.fixture(scope="module")
def outcomes(run, tmp_path_factory):
    """For a rule set, what came of each scenario, planted fault and count."""

    @cache
    def under(rule_set):
        folder, tests = tmp_path_factory.mktemp(rule_set), Path(__file__).parent
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, [tests, tests.parent]))}
        launcher = [sys.executable, "-m", "simulated"]
        process = finish(start(rule_set, run.folder, folder, launcher=launcher, env=environment))
        assert process.status == 0, process.err
        return json.loads((folder / "results.json").read_text())

    return under


@pytest.fixture(scope="module")
def counts(outcomes):
    return result_of(outcomes("cuda")["of_steps"])


def result_of(outcome):
    assert "error" not in outcome, outcome["error"]
    return outcome["result"]


def approximately(value):
    if isinstance(value, dict):
        return {name: approximately(own) for name, own in value.items()}
    if isinstance(value, list):
        return list(map(approximately, value))
    return pytest.approx(value, rel=1e-4, abs=1e-4) if isinstance(value, float) else value


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_a_device_gives_the_results_of_the_cpu(scenario, outcomes, run, tmp_path, monkeypatch):
    monkeypatch.setattr(muon, "has_bfloat16", lambda device: False)  # as on the device, whatever the CPU
    expected = approximately(SCENARIOS[scenario](Setting("cpu", run, tmp_path)))
    for rule_set in RULE_SETS:
        outcome = outcomes(rule_set)[scenario]
        assert result_of(outcome) == expected, rule_set
        assert outcome["launches"] > 50, "the work was not done on the device"


@pytest.mark.parametrize(
    ("fault", "refused_by", "message"),
    [
        ("cpu_operand", ["cuda", "mps"], "aten::add.Tensor got `other` on the CPU"),
        ("cpu_gather", ["cuda", "mps"], "aten::gather got `index` on the CPU"),
        ("numpy", ["cuda", "mps"], "numpy() needs a tensor on the CPU"),
        ("device_lengths", ["cuda", "mps"], "aten::_pack_padded_sequence wants `lengths` on the CPU"),
        ("take", ["mps"], "the device has no kernel for aten::take"),
        ("float64", ["mps"], "the device has no torch.float64"),
        ("cpu_scalar", [], None),
        ("cpu_indices", [], None),
        ("cpu_lengths", [], None),
    ],
)
def test_a_planted_line_is_refused_where_a_real_device_would_refuse_it(fault, refused_by, message, outcomes):
    for rule_set in RULE_SETS:
        outcome = outcomes(rule_set)[fault]
        if rule_set in refused_by:
            assert f"Refused: {message}" in outcome["error"]
        else:
            assert result_of(outcome) == result_of(outcomes(rule_set)["beam-lstm-exact"])


def test_single_operations_are_counted_as_cuda_runs_them(outcomes):
    assert result_of(outcomes("cuda")["of_single_operations"]) == {  # launches, uploads, synchronisations
        "views": [0, 0, 0],
        **{name: [1, 0, 0] for name in ("linear", "layer_norm", "lstm", "attention", "foreach")},
        "queued upload": [0, 1, 0],
        "blocking upload": [0, 1, 1],
        **{name: [0, 0, 1] for name in ("tolist", "bool")},
        **{name: [1, 0, 1] for name in ("nonzero", "unique", "boolean index")},
    }


@pytest.mark.parametrize("network", NETWORKS)
def test_eight_members_launch_little_more_than_one(network, counts):
    one, eight = (counts[f"beam step, {network}, {members}"]["launches"] for members in (1, 8))
    assert 0 < eight <= 1.2 * one


@pytest.mark.parametrize("members", [1, 8])
@pytest.mark.parametrize("network", NETWORKS)
def test_only_the_end_of_a_beam_step_waits_for_the_device(network, members, counts):
    assert counts[f"beam step, {network}, {members}"]["synchronisations"] <= 1
    assert counts[f"network, {network}, {members}"]["synchronisations"] == 0
    assert counts[f"scoring depth, {network}, {members}"]["synchronisations"] == 0


def test_muon_updates_its_matrices_together(counts):
    step = counts["Muon step, transformer_tiny"]
    assert 0 < step["launches"] < 300
    assert step["synchronisations"] == 0


def test_cudnn_is_spared_what_it_does_slowly_or_inexactly(outcomes):
    calls = result_of(outcomes("cuda")["library_calls"])
    assert calls["lstm"] == ["ieee"] and calls["autocast off"]  # once, for three source lengths
    assert calls["cudnn attention"] == [False] and calls["settings restored"]
    assert calls["seedings"] == 1 + 2  # seed_everything, and one for each epoch


def test_int8_on_a_device_says_how_to_get_the_cpu(outcomes):
    assert "--device cpu" in result_of(outcomes("cuda")["library_calls"])["int8"]
