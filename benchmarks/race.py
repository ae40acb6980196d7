"""The course of a race: short trials find each contestant's best plan, and the fastest then run in turn."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import attrgetter

from contestant import Contestant, Plan
from track import Track

# How many times slower than its fastest rival a peer may be, and still go on.
_TO_FURTHER_TRIALS, _TO_FIRST_ROUND, _TO_FURTHER_ROUNDS = 2.0, 1.25, 1.1
_ENOUGH_SECONDS = 12  # a contestant whose rounds have taken this long runs no more of them


def race(track: Track, names: Sequence[str], rounds: int) -> list[Contestant]:
    field: list[Contestant] = []
    for name in names:
        field.append(contestant := Contestant(name, track))
        if not track.workload.training:
            _choose_plan(contestant, field)
            _stop_the_beaten(field, attrgetter("trial_rate"), _TO_FIRST_ROUND)  # early, to free their memory
    for _ in range(rounds):
        for contestant in field:
            if contestant.is_running and contestant.seconds_in_rounds < _ENOUGH_SECONDS:
                contestant.run_round()
        _stop_the_beaten([own for own in field if own.rates], attrgetter("rate"), _TO_FURTHER_ROUNDS)
    for contestant in field:
        contestant.stop()
    return field


def _choose_plan(contestant: Contestant, field: Sequence[Contestant]) -> None:
    """First the use of the cores, and then the batch size."""
    sizes, sentences = contestant.track.workload.batch_sizes, len(contestant.track.sources)
    for translators, threads in contestant.uses_of_cores:
        # As many sentences are under way at once, however the cores are used.
        plan = Plan(translators, threads, min(sizes[0] * threads, max(sizes)))
        contestant.warm_up(plan)
        contestant.run_trial(plan)
    if not _is_beaten(contestant, field, attrgetter("trial_rate"), _TO_FURTHER_TRIALS):
        best = contestant.plan
        for size in sizes:
            if size != best.batch_size and size * best.translators <= sentences:
                contestant.run_trial(replace(best, batch_size=size))
    contestant.stop(keep=contestant.plan.translators)


def _stop_the_beaten(field: Sequence[Contestant], rate: Callable[[Contestant], float], margin: float) -> None:
    for contestant in field:
        if _is_beaten(contestant, field, rate, margin):
            contestant.stop()


def _is_beaten(
    one: Contestant, field: Sequence[Contestant], rate: Callable[[Contestant], float], margin: float
) -> bool:
    """Whether it is a peer that can set no ratio. The fastest in float32 sets one of its own."""
    rivals = [own for own in field if not own.is_ours and (own.is_exact or not one.is_exact)]
    return not one.is_ours and rate(one) * margin < max(map(rate, rivals))
