"""The student: a Gaussian process on the labelled target rows, around the teachers' scores.

    scores = trust * teachers' mean + offset + slopes on the teachers + a kernel's function

It is eq. 9, held near the teachers as eq. 13 holds w near w_DAML.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from kccadaml.arrays import Array, Matrix, row_blocks, spread
from kccadaml.kernels.kernel import squared_norms
from kccadaml.learners.design import Forms
from kccadaml.learners.lessons import ALL
from kccadaml.learners.process import NUMBER_PRIOR, TABLE_PRIOR, TEXT_PRIOR, Prior, Process, average
from kccadaml.learners.teachers import Panel, correlation
from kccadaml.problem import Candidate, Labels, Problem, Split, Splits
from kccadaml.responses import Number
from kccadaml.runner import Runner

# Statistical.
IMPORTANCE_SHARE = 0.5  # of a column's weight in the kernel; the rest is alike for all
FLAG_WEIGHT = 1.4  # so that a change of category counts as about two standard deviations
LEAST_DEVIATION = 0.3  # a column that hardly varies in the target is not blown up
TEXT_SIZE = 6.0  # among a text's features a kernel is nearly each row's own, so may be larger
FEWEST_TO_JUDGE = 3  # labels, to say anything of a source
# Time and memory.
MOST_LABELS, SAMPLE, BLOCK_CELLS = 2500, 3000, 2_000_000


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
            X.shape[0], self.rows.shape[0] + 100 + len(self.slopes) * len(scores), BLOCK_CELLS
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
    source_has_pattern: bool


def fit_students(problem: Problem, teachers: Panel, splits: Splits, run: Runner) -> list[Studied]:
    layout = problem.layout
    sample = Forms(teachers.design, problem.X[layout.sample_of_target(SAMPLE)])
    alone = replace(teachers, teachers=[], importance=np.ones(len(teachers.importance)))
    classrooms = [
        _Classroom(own, _views(sample, own.importance), own.scores(sample).mean(2, keepdims=True))
        for own in (teachers, alone)
    ]
    target = problem.X[layout.target] if splits.hide_labels else None
    jobs = [
        (own, problem.features_of(split.labels), split) for split in splits.each for own in range(2)
    ]
    fits = run(study, (classrooms, target), jobs)
    plain = [own for own in teachers.teachers if own.source == ALL and not own.own_scale]
    old = _teachers_mean(replace(teachers, teachers=plain), sample.X[:0])
    old_target = None if target is None else old.predict(target)
    results = []
    for split, taught, untaught in zip(splits.each, fits[::2], fits[1::2], strict=True):
        held_out = old.predict(problem.features_of(split.validation.labels))
        # A copy of the panel comes back from a remote worker, and would be stored twice.
        assert isinstance(taught.predictor, Student)
        student = replace(taught, predictor=replace(taught.predictor, panel=teachers))
        trust = _trust(problem, teachers, split.labels[spread(len(split.labels), SAMPLE)])
        results.append(
            Studied(
                student, Candidate(old, held_out, old_target), untaught, trust, teachers.has_pattern
            )
        )
    return results


def _trust(problem: Problem, panel: Panel, labels: Labels) -> Array:
    """How much of each source's teachers' correlation with the labels carries over, 0 to 1."""
    layout, trust = problem.layout, np.ones(len(problem.layout.sources))
    if len(labels) < FEWEST_TO_JUDGE or np.ptp(labels.y) == 0:
        return trust
    for number, domain in enumerate(layout.sources):
        own = [one for one in panel.teachers if one.source == (number if len(trust) > 1 else ALL)]
        model, found = _teachers_mean(replace(panel, teachers=own), problem.X[:0]), []
        home = domain.start + spread(domain.stop - domain.start, SAMPLE // 4)
        for rows, y in ((home, layout.source_y[home]), (layout.n_source + labels.rows, labels.y)):
            found.append(correlation(model.predict(problem.X[rows]), layout.response.outputs(y)))
        trust[number] = np.clip(found[1] / max(found[0], 0.1), 0, 1)
    return trust


def _teachers_mean(panel: Panel, no_rows: Matrix) -> Student:
    count, empty = len(panel.teachers), np.zeros((panel.response.n_scores, 0))
    bias = np.zeros((len(empty), 1))
    return Student(panel, np.full(count, 1 / count), bias, [], np.zeros((0, 2)), no_rows, empty)


@dataclass(frozen=True)
class _Classroom:
    panel: Panel
    views: list[View]
    levels: Array  # each teacher's mean scores on the target, (teachers, scores, 1)


def study(
    classrooms: Sequence[_Classroom], target: Matrix | None, job: tuple[int, Matrix, Split]
) -> Candidate:
    """Fit one split's folds and its final student."""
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
    process = Process(response, split.labels[used], scores, slopes, shared_score)
    each = [view.kernels(*[view.points(forms)] * 2) for view in room.views]
    of_text = np.repeat([view.of_text for view in room.views], 2)
    units = shared_score * np.where(of_text, TEXT_SIZE, 1)
    kernels = units[:, None, None] * np.concatenate(each)
    sizes, offsets, means = average(process, kernels, of_text, groups, prior, split.seen[:, used])
    students = []
    for seen, size, offset, mean in zip(split.seen[:, used], sizes, offsets, means, strict=True):
        own, found = replace(process.on(seen), offset=offset), np.zeros((response.n_scores, 0))
        if seen.any():
            kernel = np.tensordot(size, kernels, 1)[seen][:, seen]
            start = np.tensordot(mean, own.scores, 1)[None]
            found = own.mode(kernel, start, np.ones((1, seen.sum())))[0][0]
        tilt = (own.slopes * found).sum(axis=(1, 2)) @ directions
        bias = own.offset * found.sum(axis=1, keepdims=True) - np.tensordot(tilt, room.levels, 1)
        size = (units * size).reshape(-1, 2).astype(np.float32)
        students.append(Student(panel, mean + tilt, bias, room.views, size, forms.X[seen], found))
    held_out = [own.predict(X[split.fold == n]) for n, own in enumerate(students[:-1])]
    final = students[-1]
    return Candidate(
        final,
        np.hstack([np.zeros((response.n_outputs, 0)), *held_out]),
        None if target is None else final.predict(target),
    )


def _directions(panel: Panel, prior: Prior) -> tuple[Array, Array]:
    """Weights on the teachers: the mean of all sources' and of each one's; and the slopes."""
    source = np.array([own.source for own in panel.teachers], int)
    groups = source == np.union1d(source, [ALL])[:, None]
    groups = groups / np.maximum(groups.sum(axis=1, keepdims=True), 1)
    differences = np.vstack([np.eye(len(source))[source == ALL], groups[1:]]) - groups[0]
    slopes = [np.sqrt(prior.slope) * groups[:1], np.sqrt(prior.difference) * differences]
    return groups, np.vstack(slopes)
