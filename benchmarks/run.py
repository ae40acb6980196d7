"""Race mmnmt against OpenNMT-py, Eole, Marian and CTranslate2. See docs/speed.md."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from contestant import Contestant
from models import Models
from workers.install import install
from workloads import WORKLOADS, Workload

from mmnmt.evaluation.scores import Evaluator

# A peer this much slower than the fastest cannot set a ratio, so it runs no further rounds.
_OUT_OF_REACH = 1.4


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"By default all: {', '.join(WORKLOADS)}"
    )
    parser.add_argument("--data", type=Path, required=True, help="Holds tanaka50k/, enja-raw/ and multi30k/.")
    parser.add_argument(
        "--work", type=Path, default=Path("benchmark-run"), help="For the peers and the models."
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"no workload is named {min(unknown)}")
    models, python = Models(options.data, options.work.absolute()), install(options.work / "peers")
    for name in options.workloads or WORKLOADS:
        workload = WORKLOADS[name]
        splits = ["train"] if workload.training_steps else ["test", "dev"]
        sources, targets = (
            lines[: workload.sentences] for lines in models.pairs(workload.models[0], *splits)
        )
        hardware = {"device": options.device, "threads": options.threads}
        field = race(workload, models, python, hardware, options.rounds, (sources, targets))
        report(name, workload, field, targets)


def race(
    workload: Workload,
    models: Models,
    python: Path,
    hardware: dict[str, Any],
    rounds: int,
    text: tuple[list[str], list[str]],
) -> list[Contestant]:
    precisions = dict.fromkeys(["float32", *(target.ours for target in workload.targets)])
    names = [*(f"mmnmt {precision}" for precision in precisions), *workload.peers]
    if hardware["device"] == "cuda":  # int8 and this build of Marian are for CPUs
        names = [name for name in names if "int8" not in name and "marian" not in name]
    field = []
    for name in names:
        field.append(contestant := Contestant(name, workload, models, python, hardware))
        if not workload.training_steps:
            contestant.run(text[0][:4], [])  # warms up
        rates = {}
        for contestant.batch_size in workload.batch_sizes:
            rates[contestant.batch_size] = contestant.run(*text)
        contestant.batch_size = max(rates, key=rates.__getitem__)
        contestant.rates = [rates[contestant.batch_size]]
    running = [contestant for contestant in field if _sets_a_ratio(contestant, field)]
    for contestant in field:
        contestant.rates.clear() if contestant in running else contestant.stop()
    for _ in range(rounds):
        for contestant in running:
            contestant.rates.append(contestant.run(*text))
    for contestant in running:
        contestant.stop()
    return field


def _rivals(field: Sequence[Contestant], against: str) -> list[Contestant]:
    return [contestant for contestant in field if not contestant.is_ours and against in contestant.name]


def _sets_a_ratio(peer: Contestant, field: Sequence[Contestant]) -> bool:
    if peer.is_ours:
        return any(peer.name.endswith(target.ours) for target in peer.workload.targets)
    groups = (_rivals(field, target.against) for target in peer.workload.targets)
    return any(
        peer in group and peer.rate * _OUT_OF_REACH > max(other.rate for other in group) for group in groups
    )


def report(name: str, workload: Workload, field: Sequence[Contestant], references: list[str]) -> None:
    row = "  {:<21}{:>12}{:>5}{:>6}{:>7}{:>8}{:>8}".format
    unit = "tokens/s" if workload.training_steps else "sentences/s"
    print("", name, row("", unit, "runs", "batch", "BLEU", "start s", "peak MB"), sep="\n")
    target = field[0].text.target
    evaluator = Evaluator([references], target.language, target.pretokenized)
    for one in field:
        texts = [] if workload.steps else [target.decode(entry["tokens"]) for entry in one.best]
        bleu = f"{evaluator.score(texts).bleu:.2f}" if texts else "-"
        costs = f"{one.start_up:.1f}", round(one.peak_memory)
        print(row(one.name, f"{one.rate:.1f}", len(one.rates), one.batch_size, bleu, *costs))
    by_name = {contestant.name: contestant for contestant in field}
    for goal in workload.targets:
        if ours := by_name.get(f"mmnmt {goal.ours}"):
            peer = max(_rivals(field, goal.against), key=lambda contestant: contestant.rate)
            print(
                f"  {ours.name} is {ours.rate / peer.rate:.2f}x {peer.name}; the target is {goal.ratio}x",
                flush=True,
            )
    if len(workload.models) == 1 and not workload.steps and not workload.training_steps:
        for peer in _rivals(field, "float32") if "mmnmt float32" in by_name else ():
            compare_outputs(by_name["mmnmt float32"], peer)


def compare_outputs(ours: Contestant, peer: Contestant) -> None:
    """On equal weights and at word penalty 0, the best translations and their scores should be equal."""
    pairs = list(zip(ours.best, peer.best, strict=True))
    gaps = [abs(one["score"] - other["score"]) for one, other in pairs if one["tokens"] == other["tokens"]]
    leads = [one["score"] - other["score"] for one, other in pairs if one["tokens"] != other["tokens"]]
    print(f"  {peer.name}: {len(gaps)} of {len(pairs)} the same, scores within {max(gaps, default=0):.1e}")
    if leads:
        ours_higher, theirs_higher = sum(lead > 1e-4 for lead in leads), sum(lead < -1e-4 for lead in leads)
        print(f"    of the others, mmnmt's scores higher in {ours_higher}, and the peer's in {theirs_higher}")


if __name__ == "__main__":
    main()
