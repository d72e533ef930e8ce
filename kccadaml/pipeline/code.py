"""Which of the project's files a stage runs, found by following its imports."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from kccadaml.fingerprint import PACKAGE, PIPELINE
from kccadaml.fitting import STEPS


def stage_scripts() -> dict[str, Path]:
    return {path.stem: path for path in sorted((PIPELINE / "stages").glob("[a-z]*.py"))}


def files_run_by(script: Path) -> dict[str, Path]:
    """By their names in the repository: the script, all it imports, and their templates."""
    modules: set[Path] = set()
    todo = set(imported_by(script)) | _files(STEPS[step].split(":")[0] for step in steps_of(script))
    while todo:
        modules |= todo
        todo = {found for module in todo for found in imported_by(module)} - modules
    packages = {parent for m in modules for parent in m.parents if parent.is_relative_to(PACKAGE)}
    modules |= {package / "__init__.py" for package in packages}
    modules |= {path for package in packages for path in package.glob("*.jinja")}
    named = {path.relative_to(PACKAGE.parent).as_posix(): path for path in modules}
    return {f"stages/{script.name}": script, **dict(sorted(named.items()))}


@cache
def imported_by(path: Path) -> frozenset[Path]:
    """Imports inside functions count too. The package's own __init__ loads nothing."""
    if path == PACKAGE / "__init__.py":
        return frozenset()
    return _files(_names(path))


def steps_of(script: Path) -> list[str]:
    """The steps that a stage names in its call of `produce`."""
    calls = (
        node for node in ast.walk(ast.parse(script.read_bytes())) if isinstance(node, ast.Call)
    )
    given = (own for call in calls if ast.unparse(call.func) == "produce" for own in call.args)
    return [str(own.value) for own in given if isinstance(own, ast.Constant)]


def _files(modules: Iterable[str]) -> frozenset[Path]:
    stems = (PACKAGE.parent / name.replace(".", "/") for name in modules)
    candidates = (file for stem in stems for file in (Path(f"{stem}.py"), stem / "__init__.py"))
    return frozenset(f for f in candidates if f.is_relative_to(PACKAGE) and f.is_file())


def _names(path: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
