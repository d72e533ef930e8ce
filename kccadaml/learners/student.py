"""The student: a Gaussian process on the labelled target rows, around the teachers' scores.

    scores = trust * teachers' mean + offset + slopes on the teachers + a kernel's function

It is eq. 9, held near the teachers as eq. 13 holds w near w_DAML. The kernel, its size and the
trust are averaged by the likelihood of each label when it is left out: there are too few labels
to pick one winner. The marginal likelihood would keep to small kernels where large ones do better.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from kccadaml.arrays import Array, Matrix, row_blocks, spread
from kccadaml.kernels.kernel import squared_norms
from kccadaml.kernels.solver import Operator, analyse, dense, minimise, times
from kccadaml.learners.design import Forms
from kccadaml.learners.teachers import ALL, Panel
from kccadaml.problem import Candidate, Labels, Problem, Split, Splits
from kccadaml.responses import Number, Response
from kccadaml.runner import Runner


@dataclass(frozen=True)
class Prior:
    """Variances: of one class's log-probability, or in units of a number's noise."""

    slope: float  # on the teachers' mean
    difference: float  # on each teacher's difference from that mean
    sizes: tuple[float, ...]  # of a table's kernel
    offsets: tuple[float, ...]  # with each size
    trusts: tuple[float, ...]  # factors on the teachers' mean
    trust_costs: tuple[float, ...]  # in log-probability
    temper: float  # the left-out losses are not independent, so they count for less


# Statistical. A number's level and scale may change freely; classes' shares change less.
TABLE_PRIOR = Prior(0.02, 0.03, (0.03, 0.3, 2, 12, 70), (0.1, 0.5, 0.5, 0.5, 0.5), (1, 0.65, 0), (0, 0.7, 2.2), 0.6)
TEXT_PRIOR = Prior(0.3, 0.2, (0.05, 0.5, 3, 12, 50), (0.3, 1, 1, 1, 1), (1.4, 0.8, 0), (0, 0.1, 1.5), 1.0)
NUMBER_PRIOR = Prior(1.0, 0.8, (0.1, 0.5, 2.5, 12, 60), (1e4,) * 5, (1, 0.65, 0), (0, 0.7, 2.2), 0.6)
SIZE_COST = 0.7  # in log-probability, of each larger size
# Among a text's many features a kernel is nearly each row's own, so a large one overfits less.
TEXT_SIZE, TEXT_SIZE_COST = 6.0, 0.1
IMPORTANCE_SHARE = 0.5  # of a column's weight in the kernel; the rest is alike for all
FLAG_WEIGHT = 1.4  # so that a change of category counts as about two standard deviations
LEAST_DEVIATION = 0.3  # a column that hardly varies in the target is not blown up
# Time and memory.
MOST_WEIGHING_LABELS, MOST_LABELS, SAMPLE = 150, 2500, 3000
CLASS_GROUPS = 3  # classes of like curvature share one determinant
TOLERANCE = 1e-2  # on the summed loss's gradient, for scores of size one


@dataclass(frozen=True)
class View:
    """Rows as points of about unit length around the target's centre."""

    of_text: bool
    scale: Array  # of each dense feature
    centre: Array  # likewise
    term_scale: float
    term_centre: Array

    def points(self, forms: Forms) -> tuple[Array, Matrix]:
        """The dense part, and the terms. Those stay sparse, and so are not centred."""
        near = forms.vectors if self.of_text else (forms.table + forms.ranked) / 2
        terms = forms.terms[:, : len(self.term_centre)] * self.term_scale if self.of_text else None
        return (near - self.centre) * self.scale, terms

    def kernels(self, left: tuple[Array, Matrix], right: tuple[Array, Matrix]) -> Array:
        """The linear and a radial kernel, (2, left rows, right rows)."""
        inner, norms = left[0] @ right[0].T, [squared_norms(left[0]), squared_norms(right[0])]
        if len(self.term_centre):
            middle = self.term_centre @ self.term_centre
            along = [own[1] @ self.term_centre for own in (left, right)]
            inner += (left[1] @ right[1].T).toarray() - along[0][:, None] - along[1] + middle
            norms[0] = norms[0] + squared_norms(left[1]) - 2 * along[0] + middle
            norms[1] = norms[1] + squared_norms(right[1]) - 2 * along[1] + middle
        distances = np.maximum(norms[0][:, None] + norms[1] - 2 * inner, 0)
        # Long texts are all about equally far apart, so their kernel must fall off faster.
        radial = np.exp(-distances if self.of_text else -np.sqrt(distances + 1e-4))
        return np.stack([inner, radial])


def _views(forms: Forms, importance: Array) -> list[View]:
    design, views, none = forms.design, [], np.zeros(0, np.float32)
    if design.has_table:
        near = (forms.table + forms.ranked) / 2
        deviation, is_number = near.std(axis=0), np.arange(near.shape[1]) < len(design.numbers)
        scale = np.where(is_number, 1 / np.maximum(deviation, LEAST_DEVIATION), FLAG_WEIGHT)
        scale = scale * np.sqrt(IMPORTANCE_SHARE * importance + 1 - IMPORTANCE_SHARE)
        scale /= np.linalg.norm(scale * deviation) + 1e-3
        views.append(View(False, scale.astype(np.float32), near.mean(axis=0), 0.0, none))
    if design.has_text:
        centre = np.asarray(forms.terms.mean(axis=0), np.float32).ravel()
        variance = squared_norms(forms.terms).mean() - centre @ centre + forms.vectors.var(0).sum()
        unit = float(max(variance, 1e-6) ** -0.5)
        scale = np.full(len(design.vectors), unit, np.float32)
        views.append(View(True, scale, forms.vectors.mean(axis=0), unit, centre * unit))
    return views


@dataclass(frozen=True)
class Student:
    panel: Panel
    slopes: Array  # on each teacher's scores
    bias: Array  # (scores, 1)
    views: list[View]
    sizes: Array  # (views, 2), of each kernel
    rows: Matrix  # the labelled ones
    coefficients: Array  # (scores, rows)

    def predict(self, X: Matrix) -> Array:
        design, response = self.panel.design, self.panel.response
        labelled = [view.points(Forms(design, self.rows)) for view in self.views]
        scores = np.repeat(self.bias, X.shape[0], axis=1)
        for rows in row_blocks(
            X.shape[0], self.rows.shape[0] + 100 + len(self.slopes) * len(scores), 2_000_000
        ):
            forms = Forms(design, X[rows])
            scores[:, rows] += np.tensordot(self.slopes, self.panel.scores(forms), 1)
            for view, sizes, known in zip(self.views, self.sizes, labelled, strict=True):
                kernel = np.tensordot(sizes, view.kernels(known, view.points(forms)), 1)
                scores[:, rows] += self.coefficients @ kernel
        return response.predictions(scores)


@dataclass(frozen=True)
class Studied:
    """One split's student, and the two baselines that are its ends."""

    student: Candidate
    source_only: Candidate  # the teachers that do not adapt
    target_only: Candidate  # a student with no teachers
    trust: Array  # in each source


def fit_students(problem: Problem, teachers: Panel, splits: Splits, run: Runner) -> list[Studied]:
    layout = problem.layout
    start, size = (layout.n_source, layout.n_target) if layout.n_target else (0, layout.n_source)
    sample = Forms(teachers.design, problem.X[start + spread(size, SAMPLE)])
    alone = replace(teachers, teachers=[], importance=np.ones(len(teachers.importance)))
    classrooms = [
        _Classroom(own, _views(sample, own.importance), own.scores(sample).mean(2, keepdims=True))
        for own in (teachers, alone)
    ]
    target = problem.X[layout.target] if splits.hide_labels else None
    jobs = [
        (own, problem.X[layout.n_source + split.labels.rows], split)
        for split in splits.each
        for own in range(2)
    ]
    fits = run(study, (classrooms, target), jobs)
    plain = [own for own in teachers.teachers if own.source == ALL and not own.own_scale]
    old = _teachers_mean(replace(teachers, teachers=plain), sample.X[:0])
    old_target = None if target is None else old.predict(target)
    results = []
    for split, taught, untaught in zip(splits.each, fits[::2], fits[1::2], strict=True):
        held_out = old.predict(problem.X[layout.n_source + split.validation.labels.rows])
        results.append(
            Studied(
                # A copy of the panel comes back from a remote worker, and would be stored twice.
                replace(taught[0], predictor=replace(taught[1], panel=teachers)),
                Candidate(old, held_out, old_target),
                untaught[0],
                taught[2],
            )
        )
    return results


def _teachers_mean(panel: Panel, no_rows: Matrix) -> Student:
    count, empty = len(panel.teachers), np.zeros((panel.response.n_scores, 0))
    bias = np.zeros((len(empty), 1))
    return Student(panel, np.full(count, 1 / count), bias, [], np.zeros((0, 2)), no_rows, empty)


@dataclass(frozen=True)
class _Classroom:
    panel: Panel
    views: list[View]
    levels: Array  # each teacher's mean scores on the target, (teachers, scores, 1)


@dataclass(frozen=True)
class _Process:
    """The prior on some labelled rows. Directions are weights on the teachers' scores."""

    response: Response
    labels: Labels
    scores: Array  # the teachers', (teachers, scores, rows)
    slopes: Array  # scores along which the function may tilt, (directions, scores, rows)
    offset: float

    def on(self, rows: Array) -> "_Process":
        parts = self.labels[rows], self.scores[..., rows], self.slopes[..., rows]
        return _Process(self.response, *parts, self.offset)

    def mode(self, kernel: Array, means: Array, seen: Array) -> tuple[Array, Array]:
        """Coefficients b that minimise sum_i loss(mean_i + (b C)_i) + b C b' / 2, and b C.

        C is the kernel, the offset and the slopes. `means` is (problems, scores, rows).
        """
        count, flat = len(self.labels), self.slopes.reshape(len(self.slopes), means[0].size)
        covariance = kernel.astype(np.float64) + self.offset
        if self.response.n_scores == 1:
            operator = analyse(dense(covariance + flat.T @ flat), count, rank=32)
        else:  # the slopes tie the classes together, so no one matrix serves each class

            def coupled(vectors: Array) -> Array:
                tilt = vectors.reshape(len(vectors), -1) @ flat.T @ flat
                return np.asarray(times(vectors, covariance) + tilt.reshape(vectors.shape))

            operator = Operator(coupled, np.zeros((0, count)), np.zeros((0, count)), np.zeros(0))
        targets, weights = self.response.targets(self.labels.y), seen * self.labels.weights
        # The solver turns to single precision at a loose tolerance, so the loss is scaled down.
        unit = 1e-8 / (TOLERANCE * (float(targets.std()) or 1))
        penalty = np.full(len(means), unit / 2)
        found = minimise(operator, self.response, targets, penalty, means, unit * weights, 1e-8)
        return found.coefficients, operator.product(found.coefficients)

    def left_out_loss(self, kernel: Array, means: Array, seen: Array) -> Array:
        """Each problem's summed loss on its rows, each predicted as if without its label."""
        coefficients, change = self.mode(kernel, means, seen)
        weights, scores = seen * self.labels.weights, means + change
        bends = self.response.curvature(self.response.expected(scores)) * weights[:, None]
        covariance, groups = kernel + np.float64(self.offset), min(CLASS_GROUPS, bends.shape[1])
        if self.response.n_scores == 1:
            covariance = covariance + self.slopes[:, 0].T @ self.slopes[:, 0]
        for group in np.array_split(np.argsort(bends[-1].sum(axis=1)), groups):
            bend = bends[:, group].mean(axis=1) + 1e-7
            root = np.sqrt(bend)
            matrix = np.eye(len(kernel)) + root[:, :, None] * covariance * root[:, None]
            diagonal = np.zeros(bend.shape)
            for number, own in enumerate(matrix):
                whitening = dtrtri(dpotrf(own.T, lower=True, overwrite_a=True)[0], lower=True)[0]
                diagonal[number] = np.einsum("ij,ij->j", whitening, whitening)
            # One Newton step takes each row's own label back out of its scores.
            scores[:, group] -= coefficients[:, group] * ((1 / diagonal - 1) / bend)[:, None]
        return np.asarray((self.response.training_losses(scores, self.labels.y) * weights).sum(1))


def study(
    classrooms: Sequence[_Classroom], target: Matrix | None, job: tuple[int, Matrix, Split]
) -> tuple[Candidate, Student, Array]:
    """Fit one split's folds and its final student. The last result is each source's trust."""
    room, X, split = classrooms[job[0]], job[1], job[2]
    panel, response = room.panel, room.panel.response
    prior = TEXT_PRIOR if panel.text_leads else TABLE_PRIOR
    prior = NUMBER_PRIOR if isinstance(response, Number) else prior
    shared_score = 1 + (response.n_outputs == 2)  # the difference of two classes' scores
    groups, directions = _directions(panel, prior)
    used = spread(len(split.labels), MOST_LABELS)
    forms = Forms(panel.design, X[used])
    scores = panel.scores(forms).astype(np.float64)
    slopes = np.tensordot(directions, scores - room.levels, 1)
    process = _Process(response, split.labels[used], scores, slopes, shared_score)
    kernels = [view.kernels(*[view.points(forms)] * 2) for view in room.views]
    of_text = np.repeat([view.of_text for view in room.views], 2)
    units = shared_score * np.where(of_text, TEXT_SIZE, 1)
    kernels_ = units[:, None, None] * np.concatenate(kernels)
    costs = np.where(of_text & panel.text_leads, TEXT_SIZE_COST, SIZE_COST)
    sizes, offsets, means, trust = _average(process, kernels_, costs, groups, prior, split.seen[:, used])
    students = []
    for seen, size, offset, mean in zip(split.seen[:, used], sizes, offsets, means, strict=True):
        own, found = replace(process.on(seen), offset=offset), np.zeros((response.n_scores, 0))
        if seen.any():
            kernel = np.tensordot(size, kernels_, 1)[seen][:, seen]
            start = np.tensordot(mean, own.scores, 1)[None]
            found = own.mode(kernel, start, np.ones((1, seen.sum())))[0][0]
        tilt = (own.slopes * found).sum(axis=(1, 2)) @ directions
        bias = own.offset * found.sum(axis=1, keepdims=True) - np.tensordot(tilt, room.levels, 1)
        size = (units * size).reshape(-1, 2).astype(np.float32)
        students.append(Student(panel, mean + tilt, bias, room.views, size, forms.X[seen], found))
    held_out = [own.predict(X[split.fold == n]) for n, own in enumerate(students[:-1])]
    final = students[-1]
    candidate = Candidate(
        final,
        np.hstack([np.zeros((response.n_outputs, 0)), *held_out]),
        None if target is None else final.predict(target),
    )
    return candidate, final, trust


def _directions(panel: Panel, prior: Prior) -> tuple[Array, Array]:
    """Weights on the teachers: the mean of all sources' and of each one's; and the slopes."""
    source = np.array([own.source for own in panel.teachers], int)
    groups = source == np.union1d(source, [ALL])[:, None]
    groups = groups / np.maximum(groups.sum(axis=1, keepdims=True), 1)
    differences = np.vstack([np.eye(len(source))[source == ALL], groups[1:]]) - groups[0]
    slopes = [np.sqrt(prior.slope) * groups[:1], np.sqrt(prior.difference) * differences]
    return groups, np.vstack(slopes)


def _average(
    process: _Process, kernels: Array, costs: Array, groups: Array, prior: Prior, seen: Array
) -> tuple[Array, Array, Array, Array]:
    """Each fit's size of each kernel, offset and weight on each teacher; each source's trust."""
    levels = slice(None if groups.size else 1)
    trusts, rows = np.array(prior.trusts)[levels], spread(len(process.labels), MOST_WEIGHING_LABELS)
    weights = trusts[:, None] * groups[:, None]  # (groups, trusts, teachers)
    log_sizes, process = np.log(prior.sizes), process.on(rows)
    evidence = np.zeros((len(kernels), len(log_sizes), len(seen), *weights.shape[:2]))
    if len(rows):
        means = np.concatenate(np.tensordot(weights, process.scores, 1))
        problems = np.tile(means, (len(seen), 1, 1)), np.repeat(seen[:, rows], len(means), axis=0)
        for kernel, size in product(range(len(kernels)), range(len(log_sizes))):
            own = prior.sizes[size] * kernels[kernel][rows][:, rows]
            sized = replace(process, offset=process.offset * prior.offsets[size])
            counts = problems[1] @ process.labels.weights
            found = process.response.log_likelihood(sized.left_out_loss(own, *problems), counts)
            evidence[kernel, size].flat = prior.temper * found
    evidence -= np.outer(costs, np.arange(len(log_sizes)))[:, :, None, None, None]
    evidence -= np.array(prior.trust_costs)[levels]
    evidence[..., 1:, :] -= np.log(max(1, len(groups) - 1))  # all sources together get half
    posterior = _normalised(evidence, (0, 1, 3, 4))
    typical, offsets = np.exp(np.log([prior.sizes, prior.offsets]) @ posterior.sum(axis=(0, 3, 4)))
    sizes = (posterior.sum(axis=(1, 3, 4)) * typical).T
    each = _normalised(evidence[:, :, -1], (0, 1, 3)).sum(axis=(0, 1)) @ trusts.clip(0, 1)
    means = np.tensordot(posterior.sum(axis=(0, 1)), weights, 2)
    means[~seen.any(axis=1)] = groups[0]  # with no label to judge by, the teachers are trusted
    return sizes, process.offset * offsets, means, each[len(each) > 1 :] if len(rows) else np.ones(max(1, len(groups) - 1))


def _normalised(logs: Array, axes: tuple[int, ...]) -> Array:
    weights = np.exp(logs - logs.max(axis=axes, keepdims=True))
    return np.asarray(weights / weights.sum(axis=axes, keepdims=True))
