"""Follow the project's own imports."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imported_by(path):
    """The project's files that this file imports, inside functions too."""
    tree = ast.parse((ROOT / path).read_bytes())
    tree.body = [n for n in tree.body if not ast.unparse(n).startswith("if TYPE_CHECKING")]
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                names.append(submodule if _file(submodule) else node.module)
    return set(filter(None, map(_file, names)))


def code_dependencies(path):
    """All that a file needs, with a folder in place of its files where all are needed."""
    files, todo = set(), {path}
    while todo:
        files |= todo
        todo = set().union(*map(imported_by, todo)) - files
    for folder in sorted({str(Path(file).parent) for file in files} - {"kccadaml", "stages"}):
        inside = {str(p.relative_to(ROOT)) for p in (ROOT / folder).rglob("*.py") if _has_code(p)}
        if inside <= files:
            files = files - inside | {folder}
    return sorted(files, key=lambda file: (file != path, file))


def _file(module):
    stem = module.replace(".", "/")
    return next((p for p in (f"{stem}.py", f"{stem}/__init__.py") if (ROOT / p).is_file()), None)


def _has_code(path):
    return len(ast.parse(path.read_bytes()).body) > 1
