"""Keeping the processes of a group in step, mistakes included."""

from collections.abc import Callable
from typing import Any, TypeVar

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
