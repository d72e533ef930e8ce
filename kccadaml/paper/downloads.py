"""Fetch files into a cache that outlives the pipeline's outputs, checking every hash."""

import hashlib
import http.client
import logging
import os
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

from platformdirs import user_cache_path
from tqdm import tqdm

from kccadaml.atomic import replacing
from kccadaml.paper.catalogue import Remote
from kccadaml.errors import InputError

TIMEOUT_SECONDS = 30
log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("KCCADAML_CACHE") or user_cache_path("kccadaml"))


def fetch(remote: Remote) -> Path:
    path = cache_folder() / remote.sha256[:16] / remote.name
    if path.exists():
        if _sha256(path) == remote.sha256:
            return path
        log.warning("The cached %s is damaged; fetching it again.", remote.name)
    with replacing(path) as temporary:
        try:
            _copy(remote, temporary)
        except (OSError, http.client.HTTPException) as error:
            raise InputError(
                f"Cannot fetch {remote.address}: {getattr(error, 'reason', error)}. Check the "
                "connection, or set the data set's location to a folder that holds the file."
            ) from None
        if (found := _sha256(temporary)) != remote.sha256:
            raise InputError(
                f"{remote.name} from {remote.address} is corrupt or another version: its sha256 "
                f"is {found}, not {remote.sha256}. Try again, or set the data set's sha256."
            )
    return path


def _copy(remote: Remote, destination: Path) -> None:
    if remote.address.startswith("pip:"):
        _pip_download(remote.address.removeprefix("pip:"), destination)
    elif remote.address.startswith(("http://", "https://")):
        with urllib.request.urlopen(remote.address, timeout=TIMEOUT_SECONDS) as response:
            size = int(response.headers.get("Content-Length", 0)) or None
            with (
                tqdm.wrapattr(response, "read", total=size, desc=remote.name) as watched,
                destination.open("wb") as file,
            ):
                shutil.copyfileobj(watched, file)
    else:
        shutil.copyfile(Path(remote.address).expanduser(), destination)


def _pip_download(requirement: str, destination: Path) -> None:
    """pip knows the user's index and proxy. The wheel is read as an archive, never installed."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--no-deps", "--only-binary=:all:", "--retries", "2", "--dest", folder]
        command = [sys.executable, "-m", "pip", "download", *options, requirement]
        result = subprocess.run(command, stderr=subprocess.PIPE, text=True, check=False)
        if result.returncode:
            raise OSError((result.stderr.strip().splitlines() or ["pip failed"])[-1])
        shutil.move(next(Path(folder).glob("*.whl")), destination)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
