"""Keeping the processes of a group in step, mistakes included."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from torch import distributed

from mmnmt.errors import UserError

Result = TypeVar("Result")


def from_every_process(work: Callable[[], Result]) -> list[Result]:
    """Each process's result, by rank. A failure is raised in all of them, so that none is left waiting."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return [work()]
    outcome: Result | Exception
    try:
        outcome = work()
    except (UserError, OSError) as error:
        outcome = error
    outcomes: list[Any] = [None] * distributed.get_world_size()
    distributed.all_gather_object(outcomes, outcome)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes


def from_first_process(work: Callable[[], Result]) -> Result:
    """Only the first process does the work, and all get its result or its failure."""
    is_first = not (distributed.is_available() and distributed.is_initialized() and distributed.get_rank())
    return cast(Result, from_every_process(lambda: work() if is_first else None)[0])
