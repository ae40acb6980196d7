"""How an experiment deals out GPUs, which are faked, and how it stops its members."""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from functools import partial
from unittest.mock import Mock

import pytest
import torch
from conftest import TINY_CONFIG

from mmnmt import UserError
from mmnmt.errors import Interrupted
from mmnmt.experiment import gpus, training
from mmnmt.experiment.members import Member
from mmnmt.experiment.settings import CorpusSettings, Settings
from mmnmt.training.lock import fit_lock

SETTINGS = Settings(CorpusSettings("ja", "en", [], [], []))


@pytest.fixture
def members(tmp_path):
    """Makes one for each value of trainer.devices."""
    (tmp_path / "corpus.json").write_text('{"checksum": ""}')

    def member(number, devices, accelerator):
        overrides = [{"trainer": {"accelerator": accelerator, "devices": 7}}, {"trainer.devices": devices}]
        return Member(SETTINGS, f"l2r-{number}", 0, str(TINY_CONFIG), overrides, tmp_path, tmp_path, tmp_path)

    return lambda *wanted, accelerator="auto": [member(*one, accelerator) for one in enumerate(wanted, 1)]


@pytest.fixture
def waves(monkeypatch):
    """Trains with stand-in processes that last one poll. Gives the GPUs of those that ran together."""
    found = [[]]

    class Process:
        returncode = 0

        def __init__(self, command, env, **_):
            assert "MASTER_PORT" not in env  # two members' groups would meet there
            found[-1].append(env.get("CUDA_VISIBLE_DEVICES"))

        def poll(self):
            return 0

    def train(members, cuda, parallel=None, mps=False):
        monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
        monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
        monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
        monkeypatch.setattr(subprocess, "Popen", Process)
        monkeypatch.setattr(time, "sleep", lambda _: found.append([]))
        training.train(members, parallel)
        return found[:-1]

    monkeypatch.setenv("MASTER_PORT", "1")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return train


@pytest.mark.parametrize(
    ("wanted", "machine", "expected"),
    [
        ([1, 1, 1], {"cuda": 2}, [["0", "1"], ["0"]]),
        ([2, 2, 2], {"cuda": 5}, [["0,1", "2,3"], ["0,1"]]),
        ([1, 2, 2, 1], {"cuda": 4}, [["0", "1,2"], ["0,1", "2"]]),
        ([-1, "auto"], {"cuda": 2}, [["0,1"], ["0,1"]]),
        ([[2, 3], "0,1"], {"cuda": 4}, [["0,1", "2,3"]]),
        ([1, 1, 1], {"cuda": 2, "parallel": 3}, [["0", "1", "0"]]),
        ([2, 2], {"cuda": 4, "parallel": 1}, [["0,1"], ["0,1"]]),
        ([1, 1], {"cuda": 0, "mps": True}, [["0"], ["0"]]),
        ([2, 1, 1, 1], {"cuda": 0}, [[None] * 3, [None]]),
    ],
)
def test_members_get_gpus_of_their_own(members, waves, wanted, machine, expected):
    assert waves(members(*wanted), **machine) == expected


def test_only_the_visible_gpus_are_dealt_out(members, waves, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,GPU-a,2,5")
    listed = members(2, [5, 6])
    assert waves(listed, cuda=4) == [["7,GPU-a", "2,5"]] and listed[1].command[-1] == "--trainer.devices=2"


def test_members_on_the_cpu_take_no_gpu(members, waves):
    assert waves(members(2, 2, accelerator="cpu"), cuda=1) == [[None, None]]


@pytest.mark.parametrize("machine", [{"cuda": 1}, {"cuda": 0, "mps": True}])
def test_too_few_gpus_are_refused_before_any_training(members, waves, tmp_path, machine):
    with pytest.raises(UserError, match="l2r-2 asks for 2 GPUs, but this machine has 1"):
        waves(members(1, 2), **machine)
    assert not (tmp_path / "members").exists()


def test_members_are_stopped_by_closing_their_input(members, monkeypatch):
    """The stand-ins have no signal handler, so they save only if none is sent."""
    listed = members(1, 1)
    for member in listed:
        member.command = [sys.executable, "-c", "import sys; sys.stdin.read(); print('saved')"]

    def interrupt(_):
        raise Interrupted(15)

    monkeypatch.setattr(training._Job, "show_progress", interrupt)
    with pytest.raises(Interrupted):
        training.train(listed, 2)
    assert all((member.folder / "fit.log").read_text() == "saved\n" for member in listed)
    assert not any(member.finished_mark.exists() for member in listed)


@pytest.mark.parametrize(
    ("cuda", "mps", "device"), [(1, False, "cuda:0"), (0, True, "mps"), (0, False, "cpu")]
)
def test_without_several_gpus_tasks_take_turns_here(monkeypatch, cuda, mps, device):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: cuda)
    monkeypatch.setattr(torch.backends.mps, "is_available", lambda: mps)
    used = []
    gpus.spread_over_gpus([lambda: used.append(gpus.decoding_device())] * 2, pytest.fail)
    assert used == [device] * 2


def meet(folder):
    """Ends only once another task has begun. Then the first device's fails, and the other's never ends."""
    device = gpus.decoding_device()
    (folder / device[-1]).write_text(json.dumps([device, os.getpid(), os.environ["IS_SET_UP"]]))
    while not all((folder / name).exists() and (folder / name).read_text() for name in "01"):
        time.sleep(0.05)
    if device == "cpu:0":
        raise UserError("a task's own message")
    time.sleep(1000)


def set_up_worker():
    os.environ["IS_SET_UP"] = "yes"


def test_tasks_run_at_once_on_different_gpus_and_an_error_stops_all(tmp_path, monkeypatch):
    monkeypatch.setattr(gpus, "gpus", lambda: ["cpu:0", "cpu:1"])
    with pytest.raises(UserError, match="a task's own message"):
        gpus.spread_over_gpus([partial(meet, tmp_path)] * 3, set_up_worker)
    devices, processes, marks = zip(
        *(json.loads((tmp_path / name).read_text()) for name in "01"), strict=True
    )
    assert devices == ("cpu:0", "cpu:1") and marks == ("yes", "yes")
    assert len({*processes, os.getpid()}) == 3 and not multiprocessing.active_children()


def test_a_member_that_another_job_trains_is_left_alone(tmp_path):
    member = Mock(folder=tmp_path, is_finished=False, gpus_needed=lambda _: 0)
    with fit_lock(tmp_path), pytest.raises(UserError, match="being trained by another job"):
        training.train([member], 1)
    assert not (tmp_path / "fit.log").exists()
