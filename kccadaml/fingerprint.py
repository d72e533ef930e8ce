"""Tell one build of the package from another, even under the same version number."""

import hashlib
from functools import cache
from pathlib import Path

import kccadaml

PACKAGE = Path(kccadaml.__file__).parent


@cache
def fingerprint(*folders: Path) -> str:
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.rglob("*"), key=Path.as_posix):
            if path.suffix in (".py", ".jinja", ".css"):
                digest.update(path.read_bytes().replace(b"\r\n", b"\n"))
    return f"{kccadaml.__version__} (code {digest.hexdigest()[:12]})"
