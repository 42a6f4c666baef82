"""Random decisions that can be undone one at a time.

Hypothesis's own draws form one sequence of bounded length, which a schema with several nested
queries and their writes overruns, and in which removing one clause changes all that follows. So
each part of a scenario has a stream of its own, seeded by its path from the root. To shrink is to
cut decisions: a cut one takes its simplest outcome, and the other parts stay as they were.
"""

import random


class Choices:
    """The decisions of one part. `choices / "name"` gives those of a part within it."""

    def __init__(self, path, cuts=frozenset(), cuttable=None):
        self.path = path
        self.cuts = cuts
        self.cuttable = [] if cuttable is None else cuttable  # Shared by the whole tree.
        self._random = None
        self._count = 0

    def __truediv__(self, name):
        return Choices(f"{self.path}/{name}", self.cuts, self.cuttable)

    def uncut(self):
        """The same part as it was before shrinking."""
        return Choices(self.path)

    def _fraction(self):
        self._random = self._random or random.Random(self.path)
        self._count += 1
        return self._random.random()

    def _survives(self):
        decision = f"{self.path}#{self._count}"
        if decision in self.cuts:
            return False
        self.cuttable.append(decision)
        return True

    def chance(self, probability):
        return self._fraction() < probability

    def pick(self, *options):
        return options[int(self._fraction() * len(options))]

    def some(self, options, count):
        """Up to `count` of the options, in a random order."""
        return sorted(options, key=lambda _: self._fraction())[:count]

    def maybe(self, probability=1):
        """Like chance(), but false if cut."""
        return self.chance(probability) and self._survives()

    def weighted(self, weights):
        """A key of `weights`, or the first key if cut."""
        options = [option for option, weight in weights.items() for _ in range(weight)]
        option, simplest = self.pick(*options), next(iter(weights))
        return option if option != simplest and self._survives() else simplest

    def parts(self, name, count):
        """`count` parts, less those that are cut."""
        return [part for i in range(count) if (part := self / f"{name}{i}").maybe()]
