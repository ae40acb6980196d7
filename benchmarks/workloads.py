"""What is raced, by whom, and for which ratios."""

from dataclasses import dataclass

TORCH_PEERS = "opennmt float32", "eole float32", "eole int8"  # OpenNMT-py's int8 option changes nothing
ALL_PEERS = *TORCH_PEERS, "marian float32", "marian int8"
TRAINERS = "opennmt float32", "eole float32", "marian float32"


@dataclass(frozen=True)
class Target:
    ours: str  # float32, int8 or fast
    ratio: float
    against: str = ""  # a part of the peers' names; the fastest of those counts


@dataclass(frozen=True)
class Workload:
    models: tuple[str, ...]
    peers: tuple[str, ...]
    targets: tuple[Target, ...]
    sentences: int = 1000
    batch_sizes: tuple[int, ...] = (32, 64, 128)
    steps: int | None = None  # for untrained models
    rescorers: tuple[str, ...] = ()
    training_steps: int = 0


def _four(name: str) -> tuple[str, ...]:
    return name, f"{name}#2", f"{name}#3", f"{name}#4"


_PAPER = Target("float32", 1.3, "float32"), Target("int8", 2.2)
_SMALL = Target("float32", 1.5), Target("fast", 4)
_RERANKING = Target("float32", 1.7), Target("fast", 4)
_TRANSFORMER = Target("fast", 2, "eole"), Target("fast", 1, "ctranslate2")

# Marian cannot load these weights, and random ones never stop, so it has no part in the trained workloads.
WORKLOADS = {
    "paper": Workload(("paper",), ALL_PEERS, _PAPER, 64, (16, 32, 64), steps=15),
    "paper-4": Workload(_four("paper"), ALL_PEERS, _PAPER, 32, (16, 32), steps=15),
    "paper-single": Workload(("paper",), ALL_PEERS, (Target("int8", 3),), 8, (1,), steps=15),
    "small": Workload(("small",), TORCH_PEERS, _SMALL),
    "small-4": Workload(_four("small"), TORCH_PEERS, _SMALL, 500),
    "reranking": Workload(("r2l", "r2l#2"), TORCH_PEERS[:1], _RERANKING, rescorers=("l2r", "l2r#2")),
    "enja-16k": Workload(("enja",), TORCH_PEERS, (Target("fast", 6),), 500, (16, 32, 64)),
    "transformer": Workload(
        ("transformer",), (*TORCH_PEERS[1:], "ctranslate2 float32", "ctranslate2 int8"), _TRANSFORMER, 500
    ),
    "train-small": Workload(
        ("small",), TRAINERS, (Target("float32", 1.6),), 10_000, (64,), training_steps=50
    ),
    "train-paper": Workload(("paper",), TRAINERS, (Target("float32", 1.25),), 2000, (64,), training_steps=3),
}
