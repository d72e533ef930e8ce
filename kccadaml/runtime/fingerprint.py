"""Where the code is, and hashes and versions that tell one installation from another."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
# A wheel carries the pipeline inside the package; a checkout has it beside the package.
PIPELINE = PACKAGE / "template" if (PACKAGE / "template/stages").is_dir() else PACKAGE.parent
# Libraries whose version can change a result.
NUMERICAL_LIBRARIES = (
    "numpy",
    "scipy",
    "scikit-learn",
    "pyarrow",
    "regex",
    "xgboost-cpu",
    "xgboost",
)
READER_LIBRARIES = ("chardetng-py", "python-calamine", "python-dateutil", "webencodings")
TORCH_LIBRARIES = ("torch", "transformers", "sentence-transformers", "pillow")
EXPORT_LIBRARIES = ("onnx", "onnxruntime")
ONNX_LIBRARIES = ("onnxruntime", "tokenizers", "huggingface-hub")


def stage_scripts() -> dict[str, Path]:
    return {path.stem: path for path in sorted((PIPELINE / "stages").glob("[a-z]*.py"))}


def fingerprint(*files: Path) -> str:
    text = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()[:16]


def package_fingerprint() -> str:
    """A hash of all the package's code, equal for a checkout and the wheel built from it."""
    names = sorted(path.relative_to(PACKAGE).parts for path in PACKAGE.rglob("*.py"))
    return fingerprint(*(PACKAGE.joinpath(*name) for name in names if name[0] != "template"))


def library_versions(names: Sequence[str]) -> dict[str, str]:
    """The versions of those that are installed, without importing any."""
    from importlib.metadata import PackageNotFoundError, version  # slow to import

    versions = {}
    for name in names:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return versions
