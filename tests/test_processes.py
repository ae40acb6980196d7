"""Two real processes against one."""

import os
import signal
import socket
import sys
import time

import pytest
import torch
from conftest import TRANSFORMER_CONFIG, finish, logged, piped, start, tiny_fit, weights, write_lines

from mmnmt.checkpoint import read_checkpoint

TWO = ["--trainer.devices", 2, "--trainer.accelerator", "cpu"]
# Adam and Muon would blow rounding differences up, and dropout is drawn for each device.
PLAIN = ["--model.network.dropout", 0, "--model.optimizer", "Sgd", "--model.optimizer.rate", 0.3]
PLAIN += ["--trainer.max_epochs", 2]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def srun_task(rank, tasks):
    counts = dict.fromkeys(["SLURM_NTASKS", "SLURM_NTASKS_PER_NODE", "SLURM_STEP_NUM_TASKS"], str(tasks))
    ranks = {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank), "SLURM_NODEID": "0"}
    return counts | ranks | {"SLURM_JOB_ID": "7", "SLURM_JOB_NAME": "fit", "SLURM_NODELIST": "127.0.0.1"}


def wait_until(is_met, process):
    while not is_met() and process.poll() is None:
        time.sleep(0.02)


def ended(process):
    """Within seconds, and leaving no process behind."""
    process.wait(20)
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)
    return finish(process)


def assert_same_run(one, two, columns=("val_loss", "val_bleu", "val_length_ratio", "word_penalty")):
    torch.testing.assert_close(weights(two / "last.ckpt"), weights(one / "last.ckpt"), atol=1e-4, rtol=1e-3)
    for column in columns:
        assert logged(two, column) == pytest.approx(logged(one, column), abs=1e-4) != []


def test_two_devices_with_accumulation_make_one_devices_updates(run, mmnmt, tmp_path, monkeypatch):
    for name, value in srun_task(0, 1).items():  # one task, which must start the second process itself
        monkeypatch.setenv(name, value)
    # A fixed seed, since in a model this raw two tokens can tie to within rounding.
    options = [*PLAIN, "--model.loss_per", "sentence", "--seed_everything", 1]
    parts = ["--data.batch_size", 37, "--trainer.accumulate_grad_batches", 2]  # the last update has 4 pairs
    assert finish(start(*tiny_fit(run.corpus, tmp_path / "two", *options, *TWO, *parts))).lines == []
    assert mmnmt(*tiny_fit(run.corpus, tmp_path / "one", *options, "--data.batch_size", 148)).status == 0
    assert_same_run(tmp_path / "one", tmp_path / "two")


def test_processes_that_are_given_no_seed_agree_on_one(run, mmnmt, tmp_path):
    options = [*PLAIN, "--length_ratio.target", "null", "--data.batch_size"]
    assert finish(start(*tiny_fit(run.corpus, tmp_path / "two", *options, 32, *TWO))).lines == []
    seed = read_checkpoint(tmp_path / "two/last.ckpt")["mmnmt"]["training"]["seed"]
    assert mmnmt(*tiny_fit(run.corpus, tmp_path / "one", *options, 64, "--seed_everything", seed)).status == 0
    assert_same_run(tmp_path / "one", tmp_path / "two", ["val_loss"])


def test_two_torchrun_nodes_train_a_transformer_with_one_dev_line(run, mmnmt, tmp_path):
    dev = write_lines(tmp_path / "dev.tsv", ["私は熱があります。\tI have a fever."])
    assert mmnmt(*run.prepare(tmp_path / "corpus", "--dev", dev)).status == 0
    options = ["--config", TRANSFORMER_CONFIG, *PLAIN, "--seed_everything", 1]
    assert (
        mmnmt(*tiny_fit(tmp_path / "corpus", tmp_path / "one", *options, "--data.batch_size", 400)).status
        == 0
    )
    port = free_port()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--master-addr=127.0.0.1"]
    fit = tiny_fit(tmp_path / "corpus", tmp_path / "two", *options, "--data.batch_size", 200)
    nodes = [
        start(
            *fit,
            "--trainer.num_nodes",
            2,
            launcher=[*torchrun, f"--master-port={port}", f"--node-rank={rank}", "-m", "mmnmt"],
        )
        for rank in range(2)
    ]
    assert [finish(node).lines for node in nodes] == [[], []]
    assert_same_run(tmp_path / "one", tmp_path / "two")


def test_seven_lines_from_standard_input_equal_one_processs_samples(run, mmnmt, tmp_path):
    lines = write_lines(tmp_path / "input", ["", *run.dev_ja.read_text().splitlines()[:6]])
    options = ["predict", "--models", run.l2r, run.l2rb, "--decoder", "stochastic_beam", "--n_best", 3]
    options += ["--seed_everything", 5, "--batch_size", 2, "--window", 6]  # the second window is one line
    assert finish(start(*options, *TWO), lines.read_text()).lines == mmnmt(*options, "--input", lines).lines


@pytest.mark.parametrize("command", ["score", "tune", "rerank"])
def test_score_tune_and_rerank_read_pipes_and_write_what_one_process_does(run, mmnmt, tmp_path, command):
    nbest = mmnmt("predict", "--models", run.r2l, "--input", run.dev_ja, "--n_best", 3).out

    def options(source, target, out):
        own = {
            "score": ["--source", source, "--target", target, "--output"],
            "tune": [run.r2l, "--dev", source, target, "--out"],
            "rerank": ["--source", source, "--output"],
        }
        return [command, "--batch_size", 4, "--models", run.l2r, *own[command], tmp_path / out]

    pipes = [piped(path.read_bytes()) for path in (run.dev_ja, run.dev_en)]
    two = start(*options(*pipes, "two"), *TWO, pass_fds=[int(pipe.name) for pipe in pipes])
    named_list = ["--nbest", piped(nbest)] if command == "rerank" else []  # the two get it on standard input
    assert finish(two, nbest).lines == mmnmt(*options(run.dev_ja, run.dev_en, "one"), *named_list).lines == []
    assert (tmp_path / "two").read_text() == (tmp_path / "one").read_text() != ""
    assert len(list(tmp_path.iterdir())) == 2


def test_processes_that_would_not_know_of_each_other_are_refused(run, mmnmt, tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "4")
    mmnmt(*tiny_fit(run.corpus, tmp_path)).refused("4 processes", "--trainer.devices")
    mmnmt("predict", "--models", run.l2r, "--input", run.dev_ja).refused("4 processes")


def test_a_bad_line_ends_both_processes_with_one_message(run):
    result = finish(start("predict", "--models", run.l2r, *TWO), "ok\n" + "x" * 20_000)
    result.refused("line 2")


def test_sigterm_to_the_whole_group_saves_and_resumes_exactly(run, tmp_path):
    def fit(name):
        options = [*TWO, "--seed_everything", 1, "--ckpt_path", "last", "--length_ratio.target", "null"]
        return start(*tiny_fit(run.corpus, tmp_path / name, *options, "--trainer.max_epochs", 3))

    process = fit("broken")
    wait_until((tmp_path / "broken/last.ckpt").exists, process)
    os.killpg(process.pid, signal.SIGTERM)
    stopped = finish(process)
    assert stopped.status == 143 and "resume with" in stopped.err and "Traceback" not in stopped.err
    assert finish(fit("broken")).status == finish(fit("whole")).status == 0
    torch.testing.assert_close(
        *(weights(tmp_path / name / "last.ckpt") for name in ("broken", "whole")), atol=0, rtol=0
    )


def test_a_signal_to_one_of_sruns_tasks_saves_and_ends_both(run, tmp_path):
    command, port = tiny_fit(run.corpus, tmp_path, *TWO, "--trainer.max_epochs", 100_000), free_port()
    first, second = (
        start(*command, env=os.environ | srun_task(rank, 2) | {"MASTER_PORT": str(port)}) for rank in range(2)
    )
    try:
        wait_until((tmp_path / "last.ckpt").exists, first)
        second.send_signal(signal.SIGUSR1)  # on which Lightning would write hpc_ckpt_1.ckpt and requeue
        results = ended(first), ended(second)
    finally:
        first.kill()
        second.kill()
    step = read_checkpoint(tmp_path / "last.ckpt")["global_step"]
    assert results[0].status == 128 + signal.SIGUSR1 and results[1].status and results[1].err == ""
    assert results[0].err.splitlines()[-1].startswith(f"mmnmt: stopped after step {step}:")
    assert not list(tmp_path.glob("hpc*"))


def test_a_signal_to_the_second_process_ends_a_first_that_waits_for_input(run, tmp_path):
    code = (
        f"import os; open({str(tmp_path)!r} + '/pid-' + os.getenv('RANK', '0'), 'w').write(str(os.getpid()))"
    )
    output = tmp_path / "out/text"
    output.parent.mkdir()
    write_lines(output, ["earlier"])
    options = ["--output", output, "--window", 1, "--plugins", write_lines(tmp_path / "pid.py", [code])]
    process = start("predict", "--models", run.l2r, *options, *TWO)
    print("私は熱があります。", file=process.stdin, flush=True)
    wait_until(lambda: any(path.stat().st_size for path in output.parent.glob(".*.partial")), process)
    os.kill(int((tmp_path / "pid-1").read_text()), signal.SIGTERM)
    result = ended(process)
    assert (result.status, result.err) == (143, "mmnmt: interrupted\n")
    assert output.read_text() == "earlier\n" and list(output.parent.iterdir()) == [output]


FAULTY = """
import os, lightning

class Faulty(lightning.Callback):
    def {hook}(self, trainer=None, module=None, batch=None, index=None):
        if os.getenv("LOCAL_RANK") == "1":
            {fault}
"""


@pytest.mark.parametrize(
    ("hook", "fault", "phrase"),
    [
        ("__init__", "open('/no/such/file')", "/no/such/file"),  # before the processes have met
        ("on_train_batch_start", "1 / 0", "process 1: ZeroDivisionError"),
        ("on_train_batch_start", "os.kill(os.getpid(), 9)", "process 1 was killed"),
    ],
)
def test_a_fault_in_the_second_process_ends_both_with_its_message(run, tmp_path, hook, fault, phrase):
    plugin = write_lines(tmp_path / "faulty.py", [FAULTY.format(hook=hook, fault=fault)])
    process = start(
        *tiny_fit(run.corpus, tmp_path, *TWO, "--plugins", plugin, "--trainer.callbacks", "Faulty")
    )
    process.wait(100)
    ended(process).refused(phrase)
