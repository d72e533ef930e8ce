"""Find an encoder's files, in a folder or on the hub, and refuse those that would run code."""

import hashlib
import json
import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from kccadaml.atomic import write_json
from kccadaml.cache import cache_folder
from kccadaml.errors import InputError

REVISION = re.compile("[0-9a-f]{40}")
HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)
# Settings, vocabularies and weights: no code and no pickle, and no export for other runtimes.
NEEDED = re.compile(
    r"(\d+_\w+/)?(\w[\w.-]*\.(json|txt|model)|model(-\d+-of-\d+)?\.safetensors)", re.ASCII
)
# Anyone's model file can name any model, so that must not fill the disk.
MOST_DOWNLOAD_BYTES = 5 * 10**9
TIMEOUT_SECONDS = 20
WEIGHTED_STEPS = ("Transformer", "Dense", "LayerNorm", "StaticEmbedding")
STEPS = (*WEIGHTED_STEPS, "Pooling", "Normalize", "Dropout")
log = logging.getLogger(__name__)


def full_name(name_or_folder: str | Path) -> str:
    """A folder's absolute path, or else a name on the hub."""
    name = str(name_or_folder).strip()
    folder = Path(name).expanduser()
    if name and folder.is_dir():
        return str(folder.resolve())
    if isinstance(name_or_folder, Path) or not HUB_NAME.fullmatch(name):
        raise _unknown(name)
    return name


def revision_now(name: str, recorded: str) -> str:
    """The hub keeps its old revisions, but a folder holds only today's."""
    return folder_revision(Path(name)) if Path(name).is_absolute() else recorded


def folder_revision(folder: Path) -> str:
    try:
        if not folder.is_dir():
            raise InputError(
                f"The encoder's folder {folder} is missing. Put it back, or fit the model again."
            )
        digest = hashlib.sha256()
        for name, path in _needed_in(folder).items():
            facts = path.stat()
            digest.update(name.encode() + _file_hash(path, facts.st_size, facts.st_ctime_ns))
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename}: {error.strerror}. Make the encoder's files readable."
        ) from None
    return digest.hexdigest()[:40]


def latest_revision(name: str) -> str:
    """The hub's, or with no network the one that another program has downloaded."""
    from huggingface_hub import HfApi, try_to_load_from_cache

    with _asking_hub(name):
        try:
            return str(HfApi().model_info(name, timeout=TIMEOUT_SECONDS).sha)
        except Exception:
            if isinstance(config := try_to_load_from_cache(name, "config.json"), str):
                return Path(config).parent.name
            raise


def checked_folder(name: str, revision: str) -> Path:
    """The encoder's files, downloaded if need be."""
    folder = Path(name) if Path(name).is_absolute() else _download(name, revision)
    try:
        _check_safe(name, folder)
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"The settings of the encoder in {folder} are damaged: {error}. Fetch it again."
        ) from None
    return folder


def _needed_in(folder: Path) -> dict[str, Path]:
    paths = sorted([*folder.glob("*"), *folder.glob("[0-9]*/*")])
    named = {path.relative_to(folder).as_posix(): path for path in paths}
    return {name: path for name, path in named.items() if NEEDED.fullmatch(name) and path.is_file()}


@cache
def _file_hash(path: Path, size: int, changed: int) -> bytes:
    """The size and time make the memo miss when the file changes."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()


def _download(name: str, revision: str) -> Path:
    from huggingface_hub import HfApi, RepoFile, snapshot_download, try_to_load_from_cache

    def on_disk(file: str) -> Path | None:
        found = try_to_load_from_cache(name, file, revision=revision)
        return Path(found) if isinstance(found, str) else None

    # With a list of the files that make it whole, a downloaded encoder needs no network.
    listing = cache_folder() / "encoders" / f"{revision}.json"
    with _asking_hub(name):
        config = on_disk("config.json")
        if config and listing.exists() and all(map(on_disk, json.loads(listing.read_bytes()))):
            return config.parent
        try:
            tree = HfApi().list_repo_tree(name, revision=revision, recursive=True)
            files = [file for file in tree if isinstance(file, RepoFile)]
        except Exception:
            if config and on_disk("model.safetensors"):  # as another program left it
                return config.parent
            raise
        sizes = {file.path: file.size for file in files if NEEDED.fullmatch(file.path)}
        if not any(path.endswith(".safetensors") for path in sizes):
            raise _no_safetensors(name)
        absent = sum(size for path, size in sizes.items() if not on_disk(path))
        if absent > MOST_DOWNLOAD_BYTES:
            raise InputError(
                f"The encoder {name} takes {absent / 1e9:.1f} GB. If you want it, download it "
                f"first with `hf download {name} --revision {revision}`."
            )
        if absent:
            log.warning("Downloading the encoder %s (%.0f MB), once.", name, absent / 1e6)
        folder = snapshot_download(name, revision=revision, allow_patterns=list(sizes))
    write_json(listing, list(sizes))
    return Path(str(folder))


@contextmanager
def _asking_hub(name: str) -> Iterator[None]:
    from huggingface_hub import errors

    theirs = logging.getLogger("huggingface_hub")
    level = theirs.level
    theirs.setLevel(logging.ERROR)
    try:
        yield
    except InputError:
        raise
    except errors.GatedRepoError:
        raise InputError(
            f"The encoder {name} is gated. Accept its terms on the Hugging Face hub and run "
            "`hf auth login`, or choose another."
        ) from None
    except Exception as error:  # noqa: BLE001  the hub's client passes on its transport's errors
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in (401, 403, 404) or isinstance(error, errors.HFValidationError):
            raise _unknown(name) from None
        cause = (str(error).strip() or repr(error)).splitlines()[0].rstrip(".")
        raise InputError(
            f"Cannot download the encoder {name} from the Hugging Face hub: {cause}. Check the "
            "connection and the disk's room, or give a folder that holds the encoder."
        ) from None
    finally:
        theirs.setLevel(level)


def _check_safe(name: str, folder: Path) -> None:
    files = _needed_in(folder)
    steps: list[dict[str, Any]] = [{"type": "sentence_transformers.Transformer", "path": ""}]
    if "modules.json" in files:
        steps = json.loads(files["modules.json"].read_bytes())
    for step in steps:
        # The library imports whatever class is named here.
        package, *_, kind = str(step["type"]).split(".")
        if package != "sentence_transformers" or kind not in STEPS:
            raise _runs_code(name, step["type"])
        weights = str(PurePosixPath(step["path"], "model.safetensors"))
        if not NEEDED.fullmatch(weights):
            raise _runs_code(name, step["path"])
        if kind in WEIGHTED_STEPS and not {weights, f"{weights}.index.json"} & files.keys():
            raise _no_safetensors(name)
    for file, path in files.items():
        if path.name == "adapter_config.json":  # it names another model to load
            raise _runs_code(name, file)
        if file.endswith(("config.json", ".index.json")):
            json.loads(path.read_bytes(), object_hook=lambda part: _check_settings(name, part))


def _check_settings(name: str, settings: dict[str, Any]) -> dict[str, Any]:
    """Some settings fetch compiled kernels from the hub, or point at pickled weights."""
    for key, value in settings.items():
        if key.endswith("_implementation") and "/" in str(value):
            raise _runs_code(name, value)
        if key in ("weight_map", "transformers_weights"):
            named = value.values() if isinstance(value, dict) else [value]
            if not all(str(file).endswith(".safetensors") for file in named):
                raise _no_safetensors(name)
    return settings


def _unknown(name: str) -> InputError:
    return InputError(
        f"The encoder {name!r} is neither a folder nor a model that the Hugging Face hub offers. "
        "Check the spelling: a name there is owner/model. For a private one, run `hf auth login`."
    )


def _no_safetensors(name: str) -> InputError:
    return InputError(
        f"The encoder {name} lacks a model.safetensors file, and other formats of weights can "
        "run code. Choose another encoder, or save this one as safetensors."
    )


def _runs_code(name: str, what: object) -> InputError:
    return InputError(
        f"The encoder {name} asks to load {what}, which could run outside code. Choose another "
        "encoder."
    )
