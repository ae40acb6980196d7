"""A race's results as a table, with the ratios below it."""

import sys
from collections.abc import Sequence
from operator import attrgetter

from contestant import Contestant
from track import Track

from mmnmt.evaluation.scores import Evaluator

_ROW = "  {:<25}{:>12}{:>6}{:>7}{:>6}{:>7}{:>8}{:>8}".format


def report(title: str, track: Track, field: Sequence[Contestant]) -> None:
    workload = track.workload
    unit = "tokens/s" if workload.training else "sentences/s"
    print("", title, _ROW("", unit, "runs", "cores", "batch", "BLEU", "start s", "peak MB"), sep="\n")
    for one in field:
        rate, runs = (one.rate, len(one.rates)) if one.rates else (one.trial_rate, "trial")
        cores, batch = f"{one.plan.translators}x{one.plan.threads}", one.plan.batch_size
        start_up = "-" if workload.training else f"{one.start_up:.1f}"
        print(_ROW(one.name, f"{rate:.1f}", runs, cores, batch, _bleu(one), start_up, round(one.peak_memory)))
    _print_ratios(field)
    if len(workload.models) == 1 and not workload.steps and not workload.training:
        ours, *peers = (one for one in field if one.is_exact)
        for peer in peers:
            _compare_outputs(ours, peer)
    sys.stdout.flush()


def _bleu(one: Contestant) -> str:
    """Only of a trained model, on all the sentences."""
    if not one.rates or not one.best or one.track.workload.steps:
        return "-"
    target = one.track.text.target
    texts = [target.decode(one.best[row]["tokens"]) for row in sorted(one.best)]
    return f"{Evaluator([one.track.targets], target.language, target.pretokenized).score(texts).bleu:.2f}"


def _print_ratios(field: Sequence[Contestant]) -> None:
    peers = sorted((one for one in field if one.rates and not one.is_ours), key=attrgetter("rate"))
    exact_peers = [peer for peer in peers if peer.is_exact]
    for ours in field:
        if ours.is_ours and peers:
            fastest = dict.fromkeys(peers[-1:] + (exact_peers[-1:] if ours.is_exact else []))
            ratios = (f"{ours.rate / peer.rate:.2f}x {peer.name}" for peer in fastest)
            print(f"  {ours.name} is {' and '.join(ratios)}")


def _compare_outputs(ours: Contestant, peer: Contestant) -> None:
    """On equal weights and at word penalty 0, the best translations and their scores should be equal."""
    pairs = [(ours.best[row], entry) for row, entry in peer.best.items()]
    gaps = [abs(one["score"] - other["score"]) for one, other in pairs if one["tokens"] == other["tokens"]]
    leads = [one["score"] - other["score"] for one, other in pairs if one["tokens"] != other["tokens"]]
    print(f"  {peer.name}: {len(gaps)} of {len(pairs)} the same, scores within {max(gaps, default=0):.1e}")
    if leads:
        ours_higher, theirs_higher = sum(lead > 1e-4 for lead in leads), sum(lead < -1e-4 for lead in leads)
        print(f"    of the others, mmnmt's scores higher in {ours_higher}, and the peer's in {theirs_higher}")
