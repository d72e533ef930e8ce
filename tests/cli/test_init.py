"""Projects made by `kccadaml init`, with the package installed outside the checkout."""

import json
import shutil
from pathlib import Path

import pytest

from kccadaml.pipeline.params import read_params
from tests.helpers import ROOT, SOURCE, TARGET, environment, shell
from tests.pipeline.project import stages_run

PIP = "python -m pip -q --disable-pip-version-check"
ALONE = "--no-deps --no-build-isolation --no-index"


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    for name in ("kccadaml", "stages"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", "dvc.yaml", "params.yaml"):
        shutil.copy(ROOT / name, folder)
    return folder


def test_a_project_runs_from_a_wheel_and_notices_an_upgrade_from_git(checkout, tmp_path):
    site = tmp_path / "site"
    installed = {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}:{environment()['PATH']}"}
    shell(f"{PIP} wheel {ALONE} ./checkout; {PIP} install {ALONE} --target site *.whl", tmp_path)
    files = f"--source '{SOURCE}' --target '{TARGET}' --label team"
    first = shell(f"kccadaml init p {files} && cd p && dvc repro", tmp_path, **installed)
    assert json.loads((tmp_path / "p/metrics/summary.json").read_text())["own"]["adapted"] < 20
    assert stages_run(shell("dvc repro", tmp_path / "p", **installed)) == {"code"}
    version = checkout / "kccadaml/__init__.py"
    version.write_text(version.read_text().replace('__version__ = "', '__version__ = "1'))
    shell("git init -q; git add .; git commit -qm upgrade", checkout)
    shell(f"{PIP} install {ALONE} --upgrade --target site git+{checkout.as_uri()}", tmp_path)
    stale = shell("dvc repro -q code; dvc status --json", tmp_path / "p", **installed)
    assert set(json.loads(stale)) == stages_run(first)


def test_by_default_a_project_has_the_papers_tasks_and_a_clean_commit(tmp_path):
    shell("kccadaml init 'my project'", tmp_path)
    project = tmp_path / "my project"
    assert list(read_params(project / "params.yaml").tasks) == [
        "news1",
        "news2",
        "mnist",
        "dermatology",
        "wine",
        "abalone",
    ]
    assert "grid@news1" in shell("dvc stage list --name-only", project)
    assert shell("git status --short; dvc config core.analytics", project) == "false\n"


def test_init_refuses_to_overwrite_and_leaves_nothing_after_a_mistake(cli, tmp_path):
    (tmp_path / "params.yaml").write_text("mine")
    assert "already holds params.yaml" in cli("init", tmp_path).err
    assert "all of --source" in cli("init", tmp_path / "p", "--source", SOURCE).err
    done = cli("init", tmp_path / "p", "--source", SOURCE, "--target", TARGET, "--label", "no")
    assert "no column 'no'" in done.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_project_of_the_first_release_runs_and_can_be_upgraded(tmp_path):
    """Those files stand for the projects that users have. Never change them."""
    stored = Path(ROOT, "tests/pipeline/project_version_1")
    (tmp_path / "data").mkdir()
    for original, name in {
        stored / "pipeline.yaml": "dvc.yaml",
        stored / "parameters.yaml": "params.yaml",
        SOURCE: "data/source.csv",
        TARGET: "data/target.csv",
    }.items():
        shutil.copy(original, tmp_path / name)
    output = shell("git init -q; dvc init -q; dvc repro", tmp_path)
    assert output.count("kccadaml init --upgrade .") == 1
    before = json.loads((tmp_path / "metrics/summary.json").read_text())["own"]
    assert before["kcca_daml"] < 20
    assert "adapted" not in before
    ran = stages_run(shell("kccadaml init --upgrade .; dvc repro", tmp_path))
    assert {"teachers@own", "student@own", "export@own"} <= ran
    after = json.loads((tmp_path / "metrics/summary.json").read_text())["own"]
    assert after["kcca_daml"] == before["kcca_daml"]
    assert after["adapted"] < 20
