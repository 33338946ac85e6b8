"""Arrays that carry, for each element, how far a right fp32 implementation may be from it."""

from dataclasses import dataclass

import numpy as np

EPSILON = 2.0**-23
FLUSHED = 2.0**-126  # ARMv7 takes anything smaller for zero
NEAR_OVERFLOW = 1e37


@dataclass
class Bounded:
    value: np.ndarray
    slack: np.ndarray  # infinite where the element may be anything

    @staticmethod
    def exactly(value):
        value = np.asarray(value, np.float64)
        return Bounded(value, np.where((value != 0) & (abs(value) < FLUSHED), FLUSHED, 0))

    @staticmethod
    def rounded(value, slack, magnitude):
        """Rounding errors grow with `magnitude`, the size of what was added up. Whether that overflows is open."""
        slack = slack + EPSILON * magnitude + FLUSHED
        return Bounded(value, np.where(np.isnan(slack) | (magnitude > NEAR_OVERFLOW), np.inf, slack))

    @property
    def shape(self):
        return self.value.shape

    @property
    def size(self):
        """Of the finite elements. The others are exact."""
        return np.where(np.isfinite(self.value), abs(self.value), 0)

    def moved(self, function):
        return Bounded(function(self.value), function(self.slack))

    def linear(self, function, weights, roundings, mixed_axis=None):
        """`function(x, w)` is linear in each. Errors may be those of the largest element along `mixed_axis`."""
        magnitude = function(self.size, abs(weights))
        if mixed_axis is not None:
            magnitude = np.broadcast_to(10 * magnitude.max(mixed_axis, keepdims=True), magnitude.shape)
        slack = function(self.slack, abs(weights)) + roundings * EPSILON * magnitude
        return Bounded.rounded(function(self.value, weights), slack, magnitude)

    def mapped(self, function, ulps=0, absolute=0.0):
        """`function` is monotonic over each element's slack, or nearly."""
        value = function(self.value)
        change = np.maximum(*(abs(function(self.value + side * self.slack) - value) for side in (-1, 1)))
        change = np.where(np.isinf(self.slack), np.inf, np.where(np.isfinite(self.value), change, 0))
        size = np.where(np.isfinite(value), abs(value), 0)
        return Bounded.rounded(value, change + ulps * EPSILON * size + absolute, size)

    def summed(self, other, function):
        return Bounded.rounded(function(self.value, other.value), self.slack + other.slack, self.size + other.size)

    def times(self, other):
        slack = self.slack * other.size + other.slack * self.size + self.slack * other.slack
        for infinite, small in ((self, other), (other, self)):
            slack = np.where(np.isinf(infinite.value) & (small.size <= small.slack), np.inf, slack)
        return Bounded.rounded(self.value * other.value, slack, self.size * other.size)

    def check(self, got):
        """Returns the share of the elements that could be checked."""
        assert got.shape == self.shape
        known = np.isfinite(self.slack)
        same = (got == self.value) | (np.isnan(got) & np.isnan(self.value))
        wrong = known & ~(same | (abs(got - self.value) <= self.slack))
        assert not wrong.any(), f"{wrong.sum()} differ: {got[wrong][:4]} for {self.value[wrong][:4]}"
        return known.mean()


def joined(pieces, axis):
    return Bounded(*(np.concatenate([getattr(piece, part) for piece in pieces], axis) for part in ("value", "slack")))
