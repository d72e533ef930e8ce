"""A failed download through pip names its true cause."""

import hashlib
import socket
import sys
import zipfile

import pytest

from kccadaml.errors import InputError
from kccadaml.public.catalogue import Remote
from kccadaml.public.downloads import _pip_cause, fetch

NAME = "tiny-1-py3-none-any.whl"
UNKNOWN = Remote(NAME, "0" * 64, "pip:tiny==1")


@pytest.fixture(autouse=True)
def only_this_folder(tmp_path, monkeypatch):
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


def test_a_notice_is_never_the_cause():
    messages = "ERROR: No space left on device.\n\n[notice] To update, run: pip install -U pip\n"
    assert _pip_cause(messages) == "No space left on device"


def test_an_environment_without_pip_is_told_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "pip", None)
    with pytest.raises(InputError, match=r"needs pip.*ensurepip") as caught:
        fetch(UNKNOWN)
    assert "connection" not in str(caught.value)
