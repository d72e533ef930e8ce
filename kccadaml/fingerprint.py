"""Where the code is, and hashes that tell one build of it from another."""

import hashlib
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries the pipeline inside the package; a checkout has it beside the package.
PIPELINE = PACKAGE / "template" if (PACKAGE / "template/stages").is_dir() else PACKAGE.parent


def fingerprint(*files: Path) -> str:
    text = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()[:16]
