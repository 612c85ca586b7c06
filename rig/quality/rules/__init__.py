"""The rules, one to a function. Every module of this package is found and applied."""

import importlib
import pkgutil
from collections.abc import Callable
from enum import Enum, auto
from functools import cache
from typing import Any, NamedTuple

from rig.quality.findings import RuleResults


class Scope(Enum):
    """What a rule needs to see. A stored episode is judged by all of them."""

    RECENT = auto()
    """The `TakeSignals` of the last 3 s, which a running rig has five times a second."""
    HISTORY = auto()
    """Those of the last 15 s, once a second during a take."""
    TAKE = auto()
    """Those of the whole take."""
    COMPARISON = auto()
    """A `Comparison` of the take's summary with the other takes'. Live, like HISTORY."""


class Rule(NamedTuple):
    check: str
    scope: Scope
    function: Callable[[Any], RuleResults]


_rules: list[Rule] = []


def rule[F: Callable[[Any], RuleResults]](check: str, scope: Scope) -> Callable[[F], F]:
    """Registers a function as a rule. If it raises, `check` is listed as unknown."""

    def register(function: F) -> F:
        _rules.append(Rule(check, scope, function))
        return function

    return register


@cache
def rules_of(*scopes: Scope) -> list[Rule]:
    for module in pkgutil.iter_modules(__path__):
        importlib.import_module(f"{__name__}.{module.name}")
    chosen = [found for found in _rules if found.scope in scopes]
    return sorted(chosen, key=lambda found: found.function.__module__)
