"""Download encoders with huggingface_hub, which also caches them and handles offline use."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from kccadaml.core.errors import InputError

# An untrusted model file can name any encoder, and its download must not fill the disk.
MAX_DOWNLOAD_BYTES = 5 * 10**9
TIMEOUT_SECONDS = 20
SETTINGS_FILE = re.compile(r"(\d+_\w+/)?(\w*config\w*|modules)\.json", re.ASCII)
log = logging.getLogger(__name__)


def latest_revision(name: str) -> str:
    """The commit of the encoder's main branch: from the hub, or from its cache when offline."""
    from huggingface_hub import constants, errors, resolve_revision

    with _hub_requests(name):
        try:
            return str(resolve_revision(name).resolved)
        except errors.RevisionResolutionError:
            # A download by commit, as for a model file, does not record main's commit.
            folder = Path(constants.HF_HUB_CACHE, f"models--{name.replace('/', '--')}")
            if snapshots := list(folder.glob("snapshots/*")):
                return max(snapshots, key=lambda path: path.stat().st_mtime).name
            raise


def list_files(name: str, revision: str) -> tuple[Path, dict[str, int]]:
    """The encoder's folder in the hub's cache, and the size of each file that belongs there."""
    from huggingface_hub import errors, get_cached_repo_tree, snapshot_download, utils

    with _hub_requests(name):
        # With no pattern to match, this caches the repository's file list and downloads no file.
        with utils.disable_progress_bars():
            folder = Path(snapshot_download(name, revision=revision, allow_patterns=[]))
        try:
            files = get_cached_repo_tree(name, revision=revision)
        except errors.CachedRepoTreeNotFoundError:
            # Programs that download file by file, such as transformers, cache no file list.
            present = {path.relative_to(folder).as_posix(): 0 for path in folder.rglob("*")}
            if any(path.endswith((".safetensors", ".onnx")) for path in present):
                return folder, present
            raise OSError("the hub is unreachable, or its cache folder is not writable") from None
    return folder, {file.path: file.size for file in files}


def download(name: str, revision: str, is_wanted: Callable[[str], object]) -> Path:
    """The encoder's folder in the hub's cache, after downloading the wanted files that it lacks."""
    from huggingface_hub import snapshot_download, utils

    folder, sizes = list_files(name, revision)
    if missing := [path for path in filter(is_wanted, sizes) if not (folder / path).is_file()]:
        n_bytes = sum(sizes[path] for path in missing)
        if n_bytes > MAX_DOWNLOAD_BYTES:
            raise InputError(
                f"The encoder {name} takes {n_bytes / 1e9:.1f} GB. If you want it, download it "
                f"first with `hf download {name} --revision {revision}`."
            )
        if is_announced := not all(map(SETTINGS_FILE.fullmatch, missing)):
            log.warning("Downloading the encoder %s (%.0f MB), once.", name, n_bytes / 1e6)
        with _hub_requests(name), nullcontext() if is_announced else utils.disable_progress_bars():
            snapshot_download(name, revision=revision, allow_patterns=missing)
    return folder


def unknown_encoder_error(name: str) -> InputError:
    return InputError(
        f"The encoder {name!r} is neither a folder nor a model that the Hugging Face hub offers. "
        "Check the spelling: a name there is owner/model. For a private one, run `hf auth login`."
    )


@contextmanager
def _hub_requests(name: str) -> Iterator[None]:
    """Silence the hub client's warnings, limit its waits, and turn its errors into InputError."""
    from huggingface_hub import get_session

    hub_log = logging.getLogger("huggingface_hub")
    level = hub_log.level
    try:
        hub_log.setLevel(logging.ERROR)
        request_hooks = get_session().event_hooks["request"]
        request_hooks.append(_set_default_timeout)
        try:
            yield
        finally:
            request_hooks.remove(_set_default_timeout)
    except Exception as error:  # noqa: BLE001  the client also raises its HTTP library's errors
        raise _download_error(name, error) from None
    finally:
        hub_log.setLevel(level)


def _set_default_timeout(request: Any) -> None:
    """The client's requests for a revision or a file list would otherwise wait for ever."""
    timeouts = request.extensions["timeout"]
    request.extensions["timeout"] = {
        phase: seconds or TIMEOUT_SECONDS for phase, seconds in timeouts.items()
    }


def _download_error(name: str, error: BaseException) -> InputError:
    from huggingface_hub import errors

    if isinstance(error, errors.RevisionResolutionError | errors.LocalEntryNotFoundError):
        error = error.__cause__ or error  # these only add that the cache could not help either
    if isinstance(error, errors.GatedRepoError):
        return InputError(
            f"The encoder {name} is gated. Accept its terms on the Hugging Face hub and run "
            "`hf auth login`, or choose another."
        )
    not_found = isinstance(error, errors.HfHubHTTPError) and (
        error.response.status_code in (401, 403, 404)
    )
    if not_found or isinstance(error, errors.HFValidationError):
        return unknown_encoder_error(name)
    cause = (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
    return InputError(
        f"Cannot download the encoder {name} from the Hugging Face hub: {cause}. Check the "
        "connection and the free disk space, or give a folder that holds the encoder."
    )
