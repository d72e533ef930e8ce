"""Downloads land in the cache folder, and a failed one reports its real cause."""

import hashlib
import socket
import sys
import zipfile

import pytest

from kccadaml.core.errors import InputError
from kccadaml.datasets.catalogue import Remote
from kccadaml.datasets.downloads import _pip_cause, fetch

NAME = "tiny-1-py3-none-any.whl"
UNKNOWN = Remote(NAME, "0" * 64, "pip:tiny==1")


@pytest.fixture(autouse=True)
def isolated_cache_and_pip(tmp_path, monkeypatch):
    monkeypatch.setenv("KCCADAML_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def test_a_wheel_lands_in_the_cache_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / NAME, "w") as wheel:
        wheel.writestr("tiny-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: tiny\nVersion: 1")
        wheel.writestr("tiny-1.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    content = (tmp_path / NAME).read_bytes()
    path = fetch(Remote(NAME, hashlib.sha256(content).hexdigest(), "pip:tiny==1"))
    assert path.is_relative_to(tmp_path / "cache")
    assert path.read_bytes() == content


def test_a_missing_wheel_is_named():
    with pytest.raises(InputError, match="No matching distribution found for tiny==1"):
        fetch(UNKNOWN)


def test_a_refused_connection_is_not_called_a_missing_wheel(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_FIND_LINKS", f"http://127.0.0.1:{closed.getsockname()[1]}/")
        with pytest.raises(InputError, match="refused") as caught:
            fetch(UNKNOWN)
    assert " object at " not in str(caught.value)


def test_pips_upgrade_notice_is_not_reported_as_the_cause():
    messages = "ERROR: No space left on device.\n\n[notice] To update, run: pip install -U pip\n"
    assert _pip_cause(messages) == "No space left on device"


def test_a_missing_pip_is_explained(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    with pytest.raises(InputError, match=r"needs pip.*ensurepip") as caught:
        fetch(UNKNOWN)
    assert "connection" not in str(caught.value)


@pytest.fixture
def local_file(tmp_path):
    (tmp_path / "data.txt").write_bytes(b"data")
    return Remote("data.txt", hashlib.sha256(b"data").hexdigest(), str(tmp_path / "data.txt"))


def test_a_refused_http_connection_gets_a_short_cause():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{closed.getsockname()[1]}/a"
        with pytest.raises(InputError, match=r"/a: \[\w+ \d+\] [\w ]+refused[\w ]*\. Check"):
            fetch(Remote("a", "0" * 64, address))


@pytest.mark.parametrize("address", ["http://", "http://[/a", "nul\0"])
def test_a_malformed_address_is_not_called_a_corrupt_file(address):
    with pytest.raises(InputError, match="Cannot fetch"):
        fetch(Remote("a", "0" * 64, address))


def test_a_wrong_hash_is_reported_with_the_actual_one(local_file):
    with pytest.raises(InputError, match=f"corrupt.*{local_file.sha256}\\. Try again"):
        fetch(Remote(local_file.name, "0" * 64, local_file.address))


def test_a_cached_file_keeps_its_path_and_normal_permissions(local_file, tmp_path):
    path = fetch(local_file)
    assert path == tmp_path / "cache" / local_file.sha256[:16] / "data.txt"
    assert path.stat().st_mode == (tmp_path / "data.txt").stat().st_mode


def test_an_unusable_cache_folder_is_explained(local_file, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    with pytest.raises(InputError, match=r"Cannot use the cached file.*KCCADAML_CACHE"):
        fetch(local_file)
