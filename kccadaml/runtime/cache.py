"""The folder for downloaded data sets and cached vectors, shared by all projects."""

import os
from pathlib import Path

from platformdirs import user_cache_path


def cache_folder() -> Path:
    return Path(os.environ.get("KCCADAML_CACHE") or user_cache_path("kccadaml"))
