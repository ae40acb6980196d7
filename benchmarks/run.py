"""Race mmnmt against OpenNMT-py, Eole, Marian and CTranslate2. See docs/speed.md."""

import argparse
import os
import time
from pathlib import Path

from models import Models
from race import race
from report import report
from track import Track
from workers.install import install
from workloads import WORKLOADS, Workload


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "workloads", nargs="*", metavar="WORKLOAD", help=f"By default all: {', '.join(WORKLOADS)}"
    )
    parser.add_argument("--data", type=Path, required=True, help="Holds tanaka50k/, enja-raw/ and multi30k/.")
    parser.add_argument(
        "--work", type=Path, default=Path("benchmark-run"), help="For the peers and the models."
    )
    parser.add_argument(
        "--peers",
        nargs="+",
        default=[""],
        metavar="PART",
        help='Only the peers whose names hold one of these, such as "eole int8" or ctranslate2.',
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=3, help="Slow runs are repeated less often.")
    parser.add_argument(
        "--prepare", action="store_true", help="Train, convert and compile the models, and time nothing."
    )
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"no workload is named {min(unknown)}")
    for part in options.peers:
        if not any(part in peer for workload in WORKLOADS.values() for peer in workload.peers):
            parser.error(f"no peer's name holds {part!r}")
    if min(options.threads, options.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")

    models, python = Models(options.data, options.work.absolute()), install(options.work / "peers")
    for name in options.workloads or WORKLOADS:
        began, workload = time.perf_counter(), WORKLOADS[name]
        track = Track(workload, models, python, options.device, options.threads)
        names = _entrants(workload, options.peers, options.device)
        if options.prepare:
            for entrant in names:
                track.prepare(entrant)
        else:
            field = race(track, names, options.rounds)
            report(f"{name}, in {time.perf_counter() - began:.0f} s", track, field)


def _entrants(workload: Workload, peer_parts: list[str], device: str) -> list[str]:
    names = [*workload.ours, *(peer for peer in workload.peers if any(part in peer for part in peer_parts))]
    cpu_only = ("int8", "compile", "marian") if device == "cuda" else ()  # as this Marian was built
    return [name for name in names if not any(part in name for part in cpu_only)]


if __name__ == "__main__":
    main()
