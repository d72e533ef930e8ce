"""Where downloads and encoded vectors outlive a project."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("KCCADAML_CACHE") or user_cache_path("kccadaml"))
