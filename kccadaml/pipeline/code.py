"""Find the project's files that a stage runs, by following its imports."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from kccadaml.runtime.fingerprint import PACKAGE


def files_run_by(script: Path) -> dict[str, Path]:
    """The script, all that it imports, and their templates, by their names in the repository."""
    modules: set[Path] = set()
    pending = set(imported_by(script) | imported_by(script.with_name("__init__.py")))
    while pending:
        modules |= pending
        pending = {imported for module in pending for imported in imported_by(module)} - modules
    folders = {module.parent for module in modules}
    packages = {
        package
        for folder in folders
        for package in (folder, *folder.parents)
        if package.is_relative_to(PACKAGE)
    }
    modules |= {package / "__init__.py" for package in packages}
    modules |= {path for package in packages for path in package.glob("*.jinja")}
    named = {path.relative_to(PACKAGE.parent).as_posix(): path for path in modules}
    return {f"stages/{script.name}": script, **dict(sorted(named.items()))}


@cache
def imported_by(path: Path) -> frozenset[Path]:
    """The package's modules that it imports. Imports inside functions count too."""
    names = _imported_names(ast.parse(path.read_bytes()).body)
    return frozenset(file for name in names if (file := _file_of(name)))


def _imported_names(statements: Iterable[ast.AST]) -> Iterator[str]:
    for node in statements:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif not (isinstance(node, ast.expr) or _is_for_type_checking(node)):
            yield from _imported_names(ast.iter_child_nodes(node))


def _is_for_type_checking(node: ast.AST) -> bool:
    return isinstance(node, ast.If) and getattr(node.test, "id", None) == "TYPE_CHECKING"


@cache
def _file_of(module: str) -> Path | None:
    if module.partition(".")[0] != PACKAGE.name:
        return None
    stem = PACKAGE.parent / module.replace(".", "/")
    return next((f for f in (stem.with_suffix(".py"), stem / "__init__.py") if f.is_file()), None)
