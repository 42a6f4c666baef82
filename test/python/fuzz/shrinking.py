"""Has Hypothesis find which of a failing scenario's decisions can be cut."""

import re
import time
from contextlib import suppress

from hypothesis import HealthCheck, Phase, find, settings
from hypothesis import strategies as st
from hypothesis.errors import Flaky, NoSuchExample

from fuzz.choices import Choices
from fuzz.runner import Failure
from fuzz.scenarios import Scenario

SETTINGS = settings(
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate, Phase.shrink],
    derandomize=True,
)
# Hypothesis gives up on a long run of decisions that must all stay, so it gets a few at a time.
WINDOW = 8


def more_cuts(cuts, decisions):
    """Cuts each decision whose byte is zero: few at first, and more as Hypothesis shrinks."""

    def add(drawn):
        return cuts | {each for each, byte in zip(decisions, drawn, strict=True) if byte == b"\0"}

    return st.tuples(*[st.binary(min_size=1, max_size=1)] * len(decisions)).map(add)


def same_kind(one, other):
    return re.sub(r"\d+", "", one.kind) == re.sub(r"\d+", "", other.kind)


class Shrinker:
    def __init__(self, runner, seed, failure, seconds):
        self.runner = runner
        self.seed = seed
        self.smallest = failure
        self.deadline = time.monotonic() + seconds
        self.only = None
        self.outcomes = {}  # Many sets of cuts give the same statements.

    def generate(self, cuts):
        """The scenario, and the decisions that could still be cut from it."""
        choices = Choices(self.seed, cuts)
        return Scenario(self.runner.mode, self.only).generate(choices), choices.cuttable

    def has_time(self):
        return time.monotonic() < self.deadline

    def fails(self, cuts):
        scenario, _ = self.generate(cuts)
        statements = tuple(step.sql for step in scenario.steps)
        if statements not in self.outcomes:
            self.outcomes[statements] = self.has_time() and self.reproduces(scenario)
        return self.outcomes[statements]

    def reproduces(self, scenario):
        try:
            self.runner.run(scenario)
        except Failure as failure:
            if same_kind(failure, self.smallest):
                self.smallest = min(self.smallest, failure, key=lambda each: len(str(each)))
                return True
        return False

    def cut_more(self, cuts):
        """One pass over the decisions, outermost first."""
        tried = set()
        while self.has_time():
            untried = [each for each in self.generate(cuts)[1] if each not in tried]
            window = sorted(untried, key=lambda path: path.count("/"))[:WINDOW]
            if not window:
                break
            tried.update(window)
            with suppress(Flaky, NoSuchExample):
                cuts = find(more_cuts(cuts, window), self.fails, settings=SETTINGS)
        return cuts

    def shrink(self):
        """The shortest failure of the same kind that is found in the time."""
        cuts = frozenset()
        if table := self.smallest.steps[-1].table:
            self.only = table.name
        if not self.fails(cuts):  # It may take the other queries too.
            self.only = None
        while self.fails(cuts) and (more := self.cut_more(cuts)) != cuts:
            cuts = more
        return self.smallest
