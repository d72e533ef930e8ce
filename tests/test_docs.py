"""The manual's examples run, its links resolve, and its results are the committed run's."""

import json
import re
import shutil

import joblib
import pandas
import pytest
from sklearn.linear_model import LogisticRegression

from kccadaml import load_model
from tests.helpers import ROOT, environment, shell
from tests.pipeline.project import stages_run

README = (ROOT / "README.md").read_text(encoding="utf-8")
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
PIPELINE, ENCODERS = ROOT / "docs/pipeline.md", ROOT / "docs/text-and-images.md"
SHIP = ROOT / "docs/ship.md"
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


def examples(page, language):
    """Each block of code, and the output that the page shows right after it, or ""."""
    pattern = rf"```{language}\n([^`]*)```(?:\n\n```text\n([^`]*)```)?"
    return re.findall(pattern, page.read_text(encoding="utf-8"))


def assert_shows(output, shown):
    """`...` stands for lines that were left out. Another CPU may move the figures."""
    for line in shown.replace("...\n", "").splitlines():
        assert re.search(re.sub(r"\d+(\\\.\d+)?", r"[\\d.]+", re.escape(line)), output), line


def test_the_readmes_commands_run_from_a_wheel_and_notice_an_upgrade_from_git(checkout, tmp_path):
    """`make` is how this test came to run; the DVC commands run on the example's project."""
    site, project = tmp_path / "site", tmp_path / "project"
    installed = {"PYTHONPATH": str(site), "PATH": f"{site / 'bin'}:{environment()['PATH']}"}
    shell(f"{PIP} wheel {ALONE} ./checkout; {PIP} install {ALONE} --target site *.whl", tmp_path)
    (first, _), five_minutes = examples(ROOT / "README.md", "sh")
    for commands, shown in (five_minutes, examples(PIPELINE, "sh")[0]):
        output = shell(commands, tmp_path, **installed)
        assert_shows(output, shown)
    table = output[output.rindex("Path ") :]
    assert (
        "combined" in table and max(map(len, table.splitlines())) < 160 and "failed" not in output
    )
    experiment = [line for line in first.splitlines() if line.startswith("dvc ")]
    again = shell("\n".join(["git add -A; git commit -qm run", *experiment]), project, **installed)
    assert re.search(r"own\.json +a .* 1\.1 ", again)
    assert stages_run(again) == {"grid@own", "export@own", "score@own", "report"}
    version = checkout / "kccadaml/__init__.py"
    version.write_text(version.read_text().replace('__version__ = "', '__version__ = "1'))
    shell("git init -q; git add .; git commit -qm upgrade", checkout)
    shell(f"{PIP} install {ALONE} --upgrade --target site git+{checkout.as_uri()}", tmp_path)
    stale = shell("dvc repro -q code; dvc status --json", project, **installed)
    assert set(json.loads(stale)) == {"code", *stages_run(output)}


def test_the_manuals_commands_print_what_it_shows(tmp_path):
    """A block with no output under it needs the reader's files, labels or cluster."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shell("kccadaml example wind", tmp_path)
    skipped = (ROOT / "README.md", PIPELINE, ENCODERS, SHIP)
    # evidence.md fits the model that the later pages use.
    for page in PAGES:
        if page not in skipped:
            for commands, shown in examples(page, "sh"):
                if shown:
                    assert_shows(shell(commands, tmp_path), shown)


def test_the_encoders_example(tmp_path):
    pytest.importorskip("onnxruntime")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    commands, shown = examples(ENCODERS, "sh")[0]
    assert_shows(shell(commands, tmp_path, KCCADAML_CACHE=str(tmp_path / "cache")), shown)


def test_the_exported_models_service_needs_only_onnx_runtime(tmp_path, monkeypatch):
    pytest.importorskip("onnx")
    monkeypatch.chdir(tmp_path)
    fit = "kccadaml fit wind/slow.csv wind/fast.csv --label noise --model model.kcca"
    ((commands, shown),) = examples(SHIP, "sh")
    assert_shows(shell(f"kccadaml example wind; {fit}; {commands}", tmp_path), shown)
    exported = pandas.read_csv("wind/later.csv")[:5]
    (tmp_path / "service.py").write_text(examples(SHIP, "py")[0][0])
    (tmp_path / "client.py").write_text(
        "import io, sys, service\n"
        "assert not {'kccadaml', 'onnx', 'scipy', 'pyarrow'} & set(sys.modules)\n"
        f"for body in ({exported.to_json(orient='records').encode()}, b'[{{}}]'):\n"
        "    request = {'wsgi.input': io.BytesIO(body), 'CONTENT_LENGTH': len(body)}\n"
        "    print(service.app(request, lambda *_: None)[0].decode())"
    )
    answer, refusal = map(json.loads, shell("python client.py", tmp_path).splitlines()[-2:])
    assert answer["prediction"] == pytest.approx(load_model("model.kcca").predict(exported))
    assert "KeyError" in refusal["error"]


def test_the_python_examples(tmp_path, monkeypatch, capsys):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    for page in PAGES:
        for code, shown in examples(page, "python"):
            exec(code, {})
            assert_shows(capsys.readouterr().out, shown)


def test_the_lines_that_write_a_pickles_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pandas.DataFrame({"x": [0.0, 1, 2, 3], "y": ["no", "no", "yes", "yes"]})
    rows.to_csv("new.csv", index=False)
    joblib.dump(LogisticRegression().fit(rows[["x"]], rows["y"]), "old.pkl")
    ((code, _),) = examples(ROOT / "docs/old-model.md", "py")
    exec(code, {"joblib": joblib, "pandas": pandas})
    assert (pandas.read_csv("scored.csv")["old"] > 0.5).tolist() == [False, False, True, True]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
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


def test_every_benchmark_is_cited_and_every_cited_one_exists():
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    scripts = {path.stem for path in (ROOT / "benchmarks").glob("[a-z]*.py")}
    assert set(re.findall(r"`benchmarks\.([a-z_]+)", page)) == scripts
