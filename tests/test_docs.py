"""The manual's examples run, its links resolve, and its results are the committed run's."""

import json
import re
import shutil

import pytest

from tests.helpers import ROOT, shell

README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(text, language):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_readmes_commands(tmp_path):
    """`make` is how this test came to run; the DVC commands run on the example's project."""
    first, *own_data = blocks(README, "sh")
    output = shell("".join(own_data), tmp_path)
    # Another CPU may move the figures' last digits.
    for line in blocks(README, "text")[0].replace("...\n", "").splitlines():
        assert re.search(re.sub(r"\d+(\\\.\d+)?", r"[\\d.]+", re.escape(line)), output)
    assert "own.adapted" in output
    experiment = [line for line in first.splitlines() if line.startswith("dvc ")]
    output = shell("\n".join(["git add -A; git commit -qm run", *experiment]), tmp_path / "project")
    assert re.search(r"own\.a .* 1\.1 ", output)


def test_the_python_examples(fitted, tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copy(fitted / "model.kcca", tmp_path)
    monkeypatch.chdir(tmp_path)
    for page in PAGES:
        for code in blocks(page.read_text(encoding="utf-8"), "python"):
            exec(code, {})
    assert capsys.readouterr().out.startswith("['low' 'high'] cannot be told")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        headings = re.findall(r"^#+ (.*)", (page.parent / path).read_text(encoding="utf-8"), re.M)
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)]


def test_the_readme_gives_the_committed_metrics():
    for task, errors in json.loads((ROOT / "metrics/summary.json").read_text()).items():
        cells = [
            f"{errors[m]:.2f}"
            for m in ("adapted", "kcca_daml", "source_only", "target_only", "pooled")
        ]
        assert f"| {task} | {' | '.join(cells)} |" in README
