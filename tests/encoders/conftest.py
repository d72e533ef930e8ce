import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty cache, and the same precision on any CPU."""
    monkeypatch.setenv("KCCADAML_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("KCCADAML_PRECISION", "float32")
    return tmp_path / "cache"
