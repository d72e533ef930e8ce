"""Where the code is, and hashes and versions that tell one installation from another."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the pipeline inside the package; a checkout has it beside the package.
PIPELINE = PACKAGE / "template" if (PACKAGE / "template/stages").is_dir() else PACKAGE.parent
# Another version of one of these can give other results.
COMPUTING = ("numpy", "scipy", "scikit-learn", "pyarrow", "regex")
ENCODING = ("torch", "transformers", "sentence-transformers", "pillow")  # the `encoders` extra


def fingerprint(*files: Path) -> str:
    text = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()[:16]


def package_fingerprint() -> str:
    """Of all the package's code, and the same for a checkout and the wheel built from it."""
    names = sorted(path.relative_to(PACKAGE).parts for path in PACKAGE.rglob("*.py"))
    return fingerprint(*(PACKAGE.joinpath(*name) for name in names if name[0] != "template"))


def library_versions(names: Sequence[str] = COMPUTING) -> dict[str, str]:
    """Of those that are installed, without importing any."""
    versions = {}
    for name in names:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
