"""Sample consensus, for a count of inliers: fit a few rows exactly, many times, and refit what most rows agree with."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from plainopt.backends.numerics.job import Candidate, Job, Start, Status
from plainopt.backends.search.consensus.inliers import Count, Region, Tally, count_of, lengths
from plainopt.backends.search.consensus.margins import Margin
from plainopt.backends.search.consensus.samples import Fitter
from plainopt.backends.search.method import Method
from plainopt.dsl.core.matrix import Array
from plainopt.dsl.model.problem import OBJECTIVE, Reason

MISSES = 1e-4, 2e-3  # The chance that no sample was all inliers is the tolerance, within these.
FIRST_BATCH, MOST_SAMPLES = 64, 100_000
HARD = 4  # Times as many samples are drawn where a fit may miss its solution, but the most are fewer.
ENTRIES = 2**17  # Of an array of one batch.
GLANCE, JURY = 128, 2048  # Rows that reject a hypothesis early, and rows that judge those that are left.
FINALISTS, REFITTED = 8, 3
TRIES = 4  # Points of which a sample's fit takes the best to begin at.
ROUGH = 0.01  # A tolerance that the jury alone can meet.
LONG_SAMPLE, STAGES = 6, 30
MOST_REFITS, MOST_POLISHES = 10, 12


def recognised(job: Job) -> Method | None:
    count = job.structure.built(count_of)
    if count is None or not ((weight := job.values(count.weight)) >= 0).all() or not np.isfinite(weight).all():
        return None
    return Consensus(job, count)


class Consensus:
    name, suits = "ransac", True

    def __init__(self, job: Job, count: Count) -> None:
        self.job, self.count = job, count

    def solve(self, start: Start) -> Iterator[Candidate]:
        run = _Run(self.job, self.count, start)
        try:
            stopped = run.search()
        except KeyboardInterrupt:
            stopped = True
        found = Candidate(Status.FEASIBLE, self.name, run.x, heuristic=True, iterations=max(run.samples, 1))
        if run.is_complete:
            found.status, found.heuristic, found.proven, found.gap = Status.OPTIMAL, False, True, 0.0
        elif stopped:
            found.status, found.stopped = Status.LIMIT, True
        elif run.is_doubtful:
            text = f"has so few inliers that {run.samples:,} samples may have missed a better fit; try more starts"
            found.warnings.append(Reason(OBJECTIVE, text))
        yield found


class _Run:
    """`x` is always the best point so far, and `share` the weight of its inliers, as the jury estimates it."""

    def __init__(self, job: Job, count: Count, start: Start) -> None:
        self.job, self.random = job, start.random()
        self.tally, self.region = Tally(job, count), Region(job, count)
        layout = job.structure.form.layout
        given = layout.pack(start.given(), math.nan)
        self.absent = np.isnan(given)
        self.x = np.where(self.absent, self.random.uniform(0.5, 1.5, layout.size), given)
        self.first = self.x = np.clip(self.x, self.region.lower, self.region.upper)
        self.share, self.samples = -1.0, 0
        self.is_complete = self.is_doubtful = False

    def search(self) -> bool:
        """Whether a limit stopped it."""
        job, tally = self.job, self.tally
        if self.region.limits:
            points = self.region.nearest(np.vstack([self.x, self._scattered(15)]))
            if not (found := np.isfinite(points).all(1)).any():
                return False
            self.first = self.x = points[found.argmax()]
        if not tally.total:
            return False
        self.fitter = Fitter(job, tally, self.region, self.x, self.random)
        size = max(JURY, 32 * len(self.x))
        self.whole = tally.height <= size
        self.jury = tally.on(slice(None) if self.whole else tally.drawn(self.random, 1, size))
        self.votes = tally.weights(slice(None)) / tally.total if self.whole else np.full(size, 1 / size)
        if not self.absent.all() or self.region.limits:
            self._offer(self.x)
        if self.fitter.affine and self.fitter.size >= LONG_SAMPLE:
            self._offer(self._graduated())
        if self._sample():
            return True
        self._polish()
        return not job.seconds_left

    def _sample(self) -> bool:
        job, fitter, residual = self.job, self.fitter, self.tally.count.residual
        effort = 1 if fitter.is_easy else HARD
        each = (len(self.x) + 1) * (residual.whole + fitter.size * residual.per_row)
        largest = max(min(ENTRIES // each, 2048), 4)
        asked = job.options.max_iterations
        limit = max(min(MOST_SAMPLES // effort**2, 100 * largest), 200) if asked is None else asked
        pool, needed, miss = self.x[None], math.inf, min(max(job.options.tolerance, MISSES[0]), MISSES[1])
        while self.samples < needed:
            if self.samples >= limit or not job.seconds_left:
                self.is_doubtful = True
                return asked is not None or not job.seconds_left
            count = min(max(FIRST_BATCH, min(self.samples, needed - self.samples)), largest, limit - self.samples)
            rows = self.tally.drawn(self.random, math.ceil(count), fitter.size)
            found = fitter.hypotheses(rows, self._beginnings(rows, pool))
            self.samples += len(rows)
            pool = self._judge(found[np.isfinite(found).all(1)])
            job.trace.append((-self.share * self.tally.total, math.nan))
            if job.watch:
                job.watch(self.samples, -self.share * self.tally.total, None)
            # The rows of a sample agree with it whatever they are, which is no evidence for the others.
            agreeing = max(self.share, 0) * (height := self.tally.height)
            clean = math.prod(max(agreeing - k, 0.5) / (height - k) for k in range(fitter.size))
            needed = 0 if clean > 1 - 1e-12 else effort * max(math.log(miss) / math.log1p(-clean - 1e-300), FIRST_BATCH)
        return False

    def _graduated(self) -> Array:
        """Few long samples are all inliers. A fit to all rows, which heeds the far ones less and less, needs none."""
        x, roots, scale = self.x[None], np.sqrt(self.votes * len(self.votes))[:, None], math.inf
        sizes = np.zeros(len(roots))
        for _ in range(STAGES):
            x = self.fitter.fitted(self.jury, x, 2, roots / (1 + (sizes[:, None] / scale) ** 2))
            sizes = lengths(self.jury(x[None])[0, 0])
            if (scale := min(0.7 * scale, 2 * float(np.median(sizes)))) < 1 or not self.job.seconds_left:
                break
        return np.asarray(x[0])

    def _scattered(self, count: int) -> Array:
        """Points of many sizes about the first, and anywhere between bounds."""
        random, shape, lower, upper = self.random, (count, len(self.x)), self.region.lower, self.region.upper
        size = np.where(self.first == 0, 1, self.first) * 10 ** random.normal(0, 0.7, (count, 1))
        signed = random.random((count, 1)) < 0.5
        x = size * np.where(signed, random.standard_normal(shape), random.lognormal(size=shape))
        x = np.where(x < lower, 2 * lower - x, np.where(x > upper, 2 * upper - x, x))
        between = np.isfinite(upper - lower) & ((random.random((count, 1)) < 0.5) | (x < lower) | (x > upper))
        return np.where(between, lower + random.random(shape) * (upper - lower), x)

    def _beginnings(self, rows: Array, pool: Array) -> Array:
        """For a hard fit: good points so far, scattered ones, and the data's numbers, as for a circle's centre."""
        random, count, n = self.random, len(rows), len(self.x)
        if self.fitter.is_easy:
            return np.repeat((self.x if self.fitter.direct else self.first)[None], count, 0)
        x = self._scattered(count * TRIES).reshape(count, TRIES, n)
        numbers = self.tally.count.residual.numbers(self.job.values, rows)
        if numbers.size:
            borrowed = np.take_along_axis(numbers[:, None], random.integers(numbers.shape[1], size=x.shape), 2)
            x[1::2] = np.where(self.absent & (random.random(x.shape) < 0.7), borrowed, x)[1::2]
        x[::3, 0] = pool[random.integers(len(pool), size=len(x[::3]))]
        x[::8] = self.first
        x[1::8] = self.x
        x = self.region.nearest(x.reshape(-1, n)).reshape(x.shape)
        costs = np.fmin(lengths(self.tally.on(rows)(x).reshape(count, TRIES, -1)), np.inf)
        return np.asarray(x[np.arange(count), costs.argmin(1)])

    def _judge(self, found: Array) -> Array:
        """Offers the best of the hypotheses, and returns those that were not rejected early."""
        tally, share = self.tally, max(self.share, 0.0)
        size = min(max(GLANCE, math.ceil(16 / share)) if share else GLANCE, JURY)
        if len(found) > FINALISTS:
            few = tally.height <= size and not tally.weight.shape
            glance = tally.on(slice(None) if few else tally.drawn(self.random, 1, size))
            step = max(ENTRIES // (size * tally.width + tally.count.residual.whole), 1)
            parts = (glance(found[None, k : k + step])[0] for k in range(0, len(found), step))
            shares = np.concatenate([(lengths(part) <= 1).mean(1) for part in parts])
            order = np.argsort(-shares, kind="stable")[:FINALISTS]
            found = found[order[shares[order] >= max(share, shares.max()) / 2]]
        if not len(found):
            return self.x[None]
        inside = lengths(self.jury(found[None])[0]) <= 1
        shares, known = inside @ self.votes, None
        for k in np.argsort(-shares, kind="stable")[:REFITTED]:
            # A noisy sample of true inliers may have far fewer than its refit. One that adds few rows has no news.
            if shares[k] > 0.6 * self.share:
                if shares[k] <= self.share * (1 if self.whole else 1.02):
                    known = lengths(self.jury(self.x[None, None])[0, 0]) <= 1 if known is None else known
                    if self.votes @ (inside[k] & ~known) < 0.1 * shares[k]:
                        continue
                self._offer(found[k])
                known = None
        return found

    def _offer(self, x: Array) -> None:
        """Refits on the inliers, and on those nearly so, for as long as that gains any."""
        sizes = lengths(self.jury(x[None, None])[0, 0])
        share = float(self.votes @ (sizes <= 1))
        for widening in (2, 1) if self.whole else (1.5,):
            for refit in range(MOST_REFITS):
                if share > self.share:
                    self.x, self.share = x, share
                roots = np.sqrt(self.votes * len(sizes) * (sizes <= widening))[:, None]
                if not (roots.any() and self.job.seconds_left):
                    break
                tried = self.fitter.fitted(self.jury, x[None], 3, roots)[0]
                new = lengths(self.jury(tried[None, None])[0, 0])
                gain = float(self.votes @ (new <= 1)) - share
                if gain >= 0:
                    x, sizes, share = tried, new, share + gain
                if gain <= share * (0.01 if refit or not self.whole else 0):
                    break
            if share >= self.share:
                self.x, self.share = x, share

    def _polish(self) -> None:
        """On all rows, unless the tolerance is content with what the jury can tell."""
        job, tally, fitter = self.job, self.tally, self.fitter
        if not self.whole and self.share < 1 - 1e-9 and job.options.tolerance >= ROUGH:
            return
        sizes = tally.sizes(self.x)
        self.share = tally.share(sizes)
        for number in range(self.whole, MOST_POLISHES):
            if self.share == 1 or not job.seconds_left:
                break
            if number:
                margin = Margin(fitter, self.x, sizes)
                if (tried := margin.improved(self.random)) is None:
                    break
            else:
                rows = np.flatnonzero(sizes <= 1)
                if not len(rows := rows[:: 1 + len(rows) * tally.width * len(self.x) // (ENTRIES // 4)]):
                    break
                tried = fitter.fitted(tally.on(rows[None]), self.x[None], 3, np.sqrt(tally.weights(rows))[:, None])[0]
            new = tally.sizes(tried)
            if (share := tally.share(new)) >= self.share and np.isfinite(tried).all():
                self.x, self.share, sizes = tried, share, new
                if number and margin.is_spent and fitter.affine and not self.whole:
                    break
        self.is_complete = self.share == 1
