"""A seeded source of choices."""

from random import Random


class Dice(Random):
    def chance(self, probability):
        return self.random() < probability

    def pick(self, *options):
        return self.choice(options)

    def some(self, options, least, most):
        """Return between `least` and `most` of the options, each at most once."""
        return self.sample(list(options), self.randint(least, min(most, len(options))))

    def maybe(self, probability, **fields):
        """Return the fields or nothing, to be merged into an object."""
        return fields if self.chance(probability) else {}
