"""SLURM, Windows and macOS, as far as their variables, signals and gaps can stand in for them."""

import os
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
import torch
import yaml
from conftest import piped, tiny_fit, weights, write_lines
from jsonargparse import Namespace
from lightning.pytorch.accelerators import CUDAAccelerator, MPSAccelerator

from mmnmt import Translator, UserError
from mmnmt.checkpoint import load_model, read_checkpoint, write_checkpoint
from mmnmt.cli import main, system_cli
from mmnmt.data import archive
from mmnmt.runtime.stop_signals import holding_stop_signals

EXAMPLES = Path(__file__).parent.parent / "docs/examples"
JOB = {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "job", "SLURM_NTASKS": "1"}
TASK = {"SLURM_PROCID": "0", "SLURM_LOCALID": "0", "SLURM_NODEID": "0"}
ALLOCATIONS = {
    "srun": JOB | TASK | {"SLURM_STEP_NUM_TASKS": "1"},
    "array task": JOB | TASK | {"SLURM_ARRAY_JOB_ID": "5", "SLURM_ARRAY_TASK_ID": "2"},
    "salloc": JOB | {"SLURM_NTASKS": "4"},
}


@pytest.fixture(params=ALLOCATIONS)
def allocation(request, monkeypatch):
    for name, value in ALLOCATIONS[request.param].items():
        monkeypatch.setenv(name, value)


def test_a_stale_hpc_checkpoint_is_never_loaded(run, mmnmt, tmp_path, allocation):
    shutil.copy(run.r2l.with_name("last.ckpt"), tmp_path / "hpc_ckpt_1.ckpt")
    assert mmnmt(*tiny_fit(run.corpus, tmp_path, "--trainer.max_steps", 2)).status == 0
    assert read_checkpoint(tmp_path / "last.ckpt")["global_step"] == 2
    validate = ["validate", "--data.dir", run.corpus, "--ckpt_path", run.l2r, "--trainer.default_root_dir"]
    assert mmnmt(*validate, tmp_path).lines == mmnmt(*validate, run.folder).lines


def test_one_task_with_two_devices_starts_the_second_process_itself(run, mmnmt, monkeypatch, allocation):
    def describe(strategy):
        is_external = strategy.cluster_environment.creates_processes_externally
        raise UserError(f"{strategy.world_size} processes, started by {'SLURM' if is_external else 'mmnmt'}")

    monkeypatch.setattr(main.group, "form", describe)
    mmnmt("predict", "--models", run.l2r, "--device", "cpu", "--trainer.devices", 2).refused(
        "2 processes, started by mmnmt"
    )


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        (["--trainer.strategy", "ddp_spawn"], "use ddp"),
        (["--trainer.strategy", "ddp_fork", "--trainer.devices", 2], "use ddp"),
        (["--trainer.num_nodes", 2], "srun or torchrun"),
    ],
)
def test_a_group_that_cannot_work_is_refused_before_anything_is_written(
    run, mmnmt, tmp_path, options, phrase
):
    mmnmt(*tiny_fit(run.corpus, tmp_path / "run", *options)).refused(phrase)
    assert not (tmp_path / "run").exists()


def test_several_processes_refuse_a_config_from_a_pipe(run, mmnmt, tmp_path):
    config = piped("trainer: {devices: 2}")
    mmnmt(*tiny_fit(run.corpus, tmp_path, "--config", config)).refused(config, "save it as a file")


def test_sruns_tasks_must_be_as_many_as_the_devices(run, mmnmt, tmp_path, monkeypatch):
    counts = dict.fromkeys(["SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_STEP_NUM_TASKS"], "2")
    for name, value in (JOB | TASK | counts).items():
        monkeypatch.setenv(name, value)
    mmnmt(*tiny_fit(run.corpus, tmp_path, "--trainer.devices", 4)).refused("2 processes", "is 4")
    mmnmt(*tiny_fit(run.corpus, tmp_path, "--trainer.num_nodes", 2)).refused("--ntasks-per-node=2")


@pytest.mark.parametrize(("script", "job"), [("fit.slurm", "7"), ("members.slurm", "5_2")])
def test_an_example_requeues_at_the_time_limit_once_it_has_saved(tmp_path, script, job):
    programs = {
        "mmnmt": "trap 'sleep .2; echo saved >> log; exit' TERM; echo $$ > pid; while sleep 0.05; do :; done",
        "srun": 'while [ "$1" != mmnmt ]; do shift; done; exec "$@"',
        "scancel": 'kill -"${1#--signal=}" "$(cat pid)"',
        "scontrol": 'echo "$@" >> log',
    }
    for name, body in programs.items():
        write_lines(tmp_path / name, ["#!/bin/bash", body]).chmod(0o755)
    variables = os.environ | ALLOCATIONS["array task"] | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    with subprocess.Popen(["bash", EXAMPLES / script], cwd=tmp_path, env=variables) as shell:
        while not (tmp_path / "pid").exists() and shell.poll() is None:
            time.sleep(0.02)
        shell.send_signal(signal.SIGUSR1)
    assert "--signal=B:USR1" in (EXAMPLES / script).read_text()
    assert (tmp_path / "log").read_text() == f"saved\nrequeue {job}\n"


def test_two_processes_on_mps_are_refused(run, mmnmt, monkeypatch):
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    mmnmt("predict", "--models", run.l2r, "--trainer.devices", 2).refused("MPS", "--trainer.accelerator cpu")


@pytest.mark.parametrize(
    ("device", "given", "expected"),
    [
        ("cuda:1", ("auto", 1), ("cuda", [1])),
        ("cuda", ("gpu", 2), ("cuda", 2)),
        ("cpu", ("auto", 2), ("cpu", 2)),
        ("cpu", ("gpu", 1), "contradicts --trainer.accelerator"),
        ("cuda", ("cpu", 1), "contradicts --trainer.accelerator"),
        ("cuda:1", ("auto", 2), "contradicts --trainer.devices"),
        ("cuda:2", ("auto", 1), "not available"),
        ("tpu", ("auto", 1), "must be cpu"),
    ],
)
def test_a_device_is_an_accelerator_and_an_index(monkeypatch, device, given, expected):
    monkeypatch.setattr(CUDAAccelerator, "is_available", staticmethod(lambda: True))
    monkeypatch.setattr(CUDAAccelerator, "auto_device_count", staticmethod(lambda: 2))
    trainer = Namespace(accelerator=given[0], devices=given[1])
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            system_cli._set_device(trainer, device)
    else:
        system_cli._set_device(trainer, device)
        assert (trainer.accelerator, trainer.devices) == expected


def test_device_cpu_passes_a_gpu_over_and_is_not_stored(run, mmnmt, monkeypatch):
    monkeypatch.setattr(MPSAccelerator, "is_available", staticmethod(lambda: True))
    system = mmnmt("tune", "--models", run.l2r, "--dev", run.dev_ja, run.dev_en, "--device", "cpu")
    assert system.status == 0 and not {"device", "trainer"} & yaml.safe_load(system.out).keys()


def test_the_limit_on_open_files_that_macos_starts_with_takes_256_models(run):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        assert len([archive.Archive(run.l2r) for _ in range(256)]) == 256
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)


@pytest.fixture
def windows(monkeypatch, tmp_path):
    """No /dev/fd, fewer signals, a kill that runs no handler, and no renaming over a file that is open."""
    replace = Path.replace

    def replace_unless_open(path, target):
        for descriptor in map(int, os.listdir("/dev/fd")):  # noqa: PTH208
            is_open = Path(f"/dev/fd/{descriptor}").exists() and target.exists()
            if is_open and os.path.samestat(os.fstat(descriptor), target.stat()):
                raise PermissionError(13, "Access is denied")
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", replace_unless_open)
    monkeypatch.setattr(archive, "_DESCRIPTORS", tmp_path / "no such folder")
    monkeypatch.setattr(os, "kill", lambda *_: pytest.fail("this would end the process without saving"))
    for name in "SIGPIPE", "pthread_sigmask":
        monkeypatch.delattr(signal, name)


def test_on_windows_fit_averages_and_tunes_the_checkpoint_that_it_has_loaded(run, mmnmt, tmp_path, windows):
    options = ["--trainer.max_epochs", 2, "--checkpoints.average_last", 2]
    result = mmnmt(*tiny_fit(run.corpus, tmp_path, *options))
    assert result.status == 0, result.err
    assert load_model(tmp_path / "best.ckpt").word_penalty is not None


@pytest.mark.parametrize("change", ["replace", "delete"])
def test_on_windows_a_loaded_checkpoint_that_changes_is_refused(run, tmp_path, windows, change):
    path = shutil.copy(run.l2r, tmp_path / "model.ckpt")
    translator = Translator.load(path)
    torch.testing.assert_close(dict(read_checkpoint(path)["state_dict"]), weights(run.l2r))
    write_checkpoint(read_checkpoint(run.l2rb), path) if change == "replace" else path.unlink()
    with pytest.raises(UserError, match="written over"):
        translator.translate(["熱"])


def test_on_windows_a_closed_input_runs_the_handler_that_saves(monkeypatch, windows):
    received = []
    before = signal.signal(signal.SIGTERM, lambda number, _: received.append(number))
    try:
        with monkeypatch.context() as patch, holding_stop_signals():
            patch.setattr(os, "read", lambda *_: b"")
            main._stop_when_input_closes()
    finally:
        signal.signal(signal.SIGTERM, before)
    assert received == [signal.SIGTERM]


def test_on_windows_a_closed_pipe_ends_quietly(monkeypatch, windows):
    def write_to_closed_pipe(_):
        raise BrokenPipeError

    with monkeypatch.context() as patch:
        patch.setattr(main, "_dispatch", write_to_closed_pipe)
        patch.setattr(os, "dup2", lambda *_: None)
        assert main.run(["predict"]) == 141
