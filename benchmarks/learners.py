"""What each member and teacher of the combined model adds: the loss without it, over that with it.

Needs the `encoders` extra.
"""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from benchmarks.common import real, tasks
from benchmarks.common.running import error_ratio, means_by_task, over_tasks, print_table
from benchmarks.common.texts import text_draw, text_shifts
from benchmarks.encoders import FASTEST
from kccadaml.core.problem import KCCA_DAML
from kccadaml.datasets.real_tables import REAL_TABLES
from kccadaml.learners.teachers import TeacherEnsemble
from kccadaml.members.combining import combine
from kccadaml.members.ensemble import members_and_prior
from kccadaml.members.registry import MEMBERS
from kccadaml.members.source_steps import LABEL_SHIFT, TEACHERS
from kccadaml.members.steps import Fit
from kccadaml.members.student import STUDENTS, fit_students

FULL = "nothing"


def cluster_draw(name: str, seed: int) -> real.RealDraw:
    task = tasks.problem(name, seed)
    return real.RealDraw(task.domains, task.truth)


def useless_source_draw(name: str, seed: int) -> real.RealDraw:
    """A real table whose source has its labels shuffled."""
    task = real.real_draw(name, seed)
    y, in_source = task.domains.y.copy(), task.domains.domain >= 0
    y[in_source] = np.random.default_rng(seed).permutation(y[in_source])
    return replace(task, domains=replace(task.domains, y=y))


def families() -> dict[str, dict[str, Callable[[int], real.RealDraw]]]:
    """Each family's tasks, as functions of a seed."""
    tables = {name: partial(real.real_draw, name) for name in REAL_TABLES}
    return {
        "Classes": {name: draw for name, draw in tables.items() if REAL_TABLES[name].classify},
        "Numbers": {name: draw for name, draw in tables.items() if not REAL_TABLES[name].classify},
        "Text": {
            f"{name}, {encoder or 'terms'}": partial(text_draw, name, encoder=encoder)
            for encoder in (None, FASTEST)
            for name in text_shifts()
        },
        "Clusters": {name: partial(cluster_draw, name) for name in tasks.HELD_OUT},
        "Useless source": {
            f"{name}, shuffled": partial(useless_source_draw, name) for name in real.HELD_OUT
        },
    }


def reduced_teachers(teachers: TeacherEnsemble) -> Iterator[tuple[str, TeacherEnsemble]]:
    """The ensemble without each of its parts in turn."""
    members = teachers.members
    for left_out in dict.fromkeys(teacher.name for teacher in members):
        rest = [teacher for teacher in members if teacher.name != left_out]
        if not any(teacher.weight for teacher in rest):
            rest = [replace(teacher, weight=1.0) for teacher in rest]
        yield f"teacher: {left_out}", replace(teachers, members=rest)
    if np.ptp(teachers.prior_weights):
        equal = [replace(teacher, weight=1.0) for teacher in members]
        yield "the teachers' weights", replace(teachers, members=equal)


def losses_without(task: real.RealDraw) -> dict[str, float]:
    """The student and the members' weights are fitted again without each part."""

    def loss(fit: Fit, left_out: str | None = None) -> float:
        members, prior = members_and_prior(fit, 0)
        members = {name: member for name, member in members.items() if name != left_out}
        if prior.spike and left_out in prior.spike[0]:
            rest = {name: 1.0 for name in prior.spike[0] if name not in (left_out, KCCA_DAML)}
            prior = replace(prior, spike=(rest, prior.spike[1]) if rest else None)
        combined, _ = combine(fit.problem.layout.response, fit.splits[0], members, prior)
        return task.loss(combined.predictor.predict(task.X))

    fit = task.fit().fit
    losses = {FULL: loss(fit)}
    losses |= {f"member: {name}": loss(fit, name) for name in members_and_prior(fit, 0)[0]}
    for name, teachers in reduced_teachers(fit[TEACHERS]):
        fit.results[STUDENTS.name] = fit_students(fit, teachers, fit.splits, fit[LABEL_SHIFT])
        fit.results |= {member.name: member.compute(fit) for member in MEMBERS if not member.stage}
        losses[name] = loss(fit)
    return losses


def measure(name: str, seed: int) -> dict[str, float]:
    logging.disable()
    (draw,) = (family[name] for family in families().values() if name in family)
    return losses_without(draw(seed))


def main() -> None:
    by_family = families()
    names = [name for family in by_family.values() for name in family]
    results = over_tasks(measure, 3, names, names)
    means = {name: means_by_task({name: runs}) for name, runs in results.items()}

    def cell(part: str, family: str) -> str:
        """Over the tasks that have the part, and then over each half of those."""
        found = [means[name] for name in by_family[family] if part in means.get(name, ())]
        if len(found) < 2:
            return ""
        both, *halves = (
            error_ratio([task[part] for task in some], [task[FULL] for task in some], floor=0)
            for some in (found, found[::2], found[1::2])
        )
        return f"{both:.3f} ({halves[0]:.3f}, {halves[1]:.3f})"

    parts = sorted({part for task in means.values() for part in task} - {FULL})
    print_table(
        ["Without", *by_family], [[part, *(cell(part, f) for f in by_family)] for part in parts]
    )


if __name__ == "__main__":
    main()
