"""The manual's examples run, its links resolve, and its results are the committed run's."""

import json
import re
import shutil

import joblib
import pandas
import pytest
from sklearn.linear_model import LogisticRegression

from tests.helpers import ROOT, environment, shell
from tests.pipeline.project import stages_run

README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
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


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_readmes_commands_run_from_a_wheel_and_notice_an_upgrade_from_git(checkout, tmp_path):
    """`make` is how this test came to run; the DVC commands run on the example's project."""
    site, project = tmp_path / "site", tmp_path / "project"
    installed = {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}:{environment()['PATH']}"}
    shell(f"{PIP} wheel {ALONE} ./checkout; {PIP} install {ALONE} --target site *.whl", tmp_path)
    first, *own_data = blocks(README, "sh")
    output = shell("".join(own_data), tmp_path, **installed)
    # Another CPU may move the figures' last digits.
    for line in blocks(README, "text")[0].replace("...\n", "").splitlines():
        assert re.search(re.sub(r"\d+(\\\.\d+)?", r"[\\d.]+", re.escape(line)), output)
    assert "own.adapted" in output
    assert output.count("Is it better than the old model?") == 2
    experiment = [line for line in first.splitlines() if line.startswith("dvc ")]
    again = shell("\n".join(["git add -A; git commit -qm run", *experiment]), project, **installed)
    assert re.search(r"own\.a .* 1\.1 ", again)
    assert stages_run(again) == {"grid@own", "export@own", "score@own", "report"}
    version = checkout / "kccadaml/__init__.py"
    version.write_text(version.read_text().replace('__version__ = "', '__version__ = "1'))
    shell("git init -q; git add .; git commit -qm upgrade", checkout)
    shell(f"{PIP} install {ALONE} --upgrade --target site git+{checkout.as_uri()}", tmp_path)
    stale = shell("dvc repro -q code; dvc status --json", project, **installed)
    assert set(json.loads(stale)) == {"code", *stages_run(output)}


def test_the_python_examples(fitted, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(fitted / "model.kcca", tmp_path)
    monkeypatch.chdir(tmp_path)
    for page in PAGES:
        for code in blocks(page.read_text(encoding="utf-8"), "python"):
            exec(code, {})
    assert capsys.readouterr().out.startswith("['low' 'high'] cannot be told")


def test_the_two_lines_that_write_a_pickles_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pandas.DataFrame({"x": [0.0, 1, 2, 3], "y": ["no", "no", "yes", "yes"]})
    rows.to_csv("new.csv", index=False)
    joblib.dump(LogisticRegression().fit(rows[["x"]], rows["y"]), "old.pkl")
    (code,) = blocks((ROOT / "docs/old-model.md").read_text(encoding="utf-8"), "py")
    exec(code, {"joblib": joblib, "pandas": pandas})
    assert (pandas.read_csv("scored.csv")["old"] > 0.5).tolist() == [False, False, True, True]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(encoding="utf-8"), re.M)
        assert anchor in [
            "",
            *(heading.lower().replace(" ", "-").replace("'", "") for heading in headings),
        ]


def test_the_readme_gives_the_committed_metrics():
    for task, errors in json.loads((ROOT / "metrics/summary.json").read_text()).items():
        own = [errors["adapted_baselines"][m] for m in ("source_only", "target_only", "pooled")]
        cells = [f"{error:.2f}" for error in (errors["adapted"], *own, errors["kcca_daml"])]
        assert f"| {task} | {' | '.join(cells)} |" in README
