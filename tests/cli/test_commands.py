import os
import re
import signal
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kccadaml import AdaptiveClassifier, load_model
from tests.helpers import ROOT, SOURCE, TARGET, blobs, environment, parse_csv, shell, write_csv


def test_fit_shows_the_columns_and_then_a_few_lines_that_lead_with_the_decision(cli, tmp_path):
    done = cli(
        "fit", SOURCE, TARGET, "--label", "team", "--model", tmp_path / "m", "--ignore", "amount"
    )
    assert done.code == 0
    for line in ("ticket: id, not a feature", "message: text", "amount: not used", "45 of those"):
        assert line in done.out
    lines = done.out.partition("45 of those")[2].splitlines()[1:]
    assert lines[0].startswith("Decision: Use the") and lines[-1].startswith("Next step")
    assert len(lines) <= 9 and "Expected error" in done.out and "AUC" not in done.out
    assert "--encoder Xenova/" in done.err


def test_predict_writes_what_fit_wrote_with_one_row_for_each(cli, fitted):
    done = cli("predict", fitted / "model.kcca", TARGET)
    assert done.out == (fitted / "predictions.csv").read_text()
    header, *rows = parse_csv(done.out)
    assert header == ["ticket", "prediction", "p_billing", "p_delivery", "p_technical"]
    assert [row[0] for row in rows] == [row[0] for row in parse_csv(TARGET.read_text())[1:]]
    p = np.array([row[2:] for row in rows], float)
    assert_allclose(p.sum(axis=1), 1, atol=1e-6)
    assert [f"p_{row[1]}" for row in rows] == [header[2 + best] for best in p.argmax(axis=1)]


def test_predict_needs_no_id_or_label_and_takes_unseen_values(cli, fitted, tmp_path):
    rows = [["Message", "amount", "channel"], ["refund my subscription renewal", "", "pigeon"]]
    path = write_csv(tmp_path / "new.csv", rows)
    assert cli("predict", fitted / "model.kcca", path, "--output", tmp_path / "out").out == ""
    header, row = parse_csv((tmp_path / "out").read_text())
    assert [header[0], *row[:2]] == ["row", "1", "billing"]


def test_suggest_lists_unsure_unlabelled_rows(cli, fitted):
    rows = parse_csv(cli("suggest", fitted / "model.kcca", TARGET, "-n", 12).out)[1:]
    unlabelled = {row[0] for row in parse_csv(TARGET.read_text()) if not row[-1]}
    assert len({row[0] for row in rows} & unlabelled) == len(rows) == 12
    typical = np.median(load_model(fitted / "model.kcca").predict_proba(TARGET).max(axis=1))
    assert np.median([max(map(float, row[2:5])) for row in rows]) < typical
    everything = parse_csv(cli("suggest", fitted / "model.kcca", TARGET, "-n", 5000).out)[1:]
    assert sorted(row[0] for row in everything) == sorted(unlabelled)


@pytest.mark.parametrize("labelled", [0, 4])
@pytest.mark.parametrize("n_landmarks", ["auto", 50])
def test_the_command_line_and_the_estimator_agree(cli, tmp_path, n_landmarks, labelled):
    task = blobs(3, labelled=labelled)
    rows = [[*x, "" if y < 0 else y] for x, y in zip(task.X.tolist(), task.y, strict=True)]
    files = [
        write_csv(tmp_path / n, [[*"abcdefy"], *r]) for n, r in (("s", rows[:90]), ("t", rows[90:]))
    ]
    outputs = ["--model", tmp_path / "m", "--report", tmp_path / "r"]
    assert cli("fit", *files, "--label", "y", *outputs, "--n-landmarks", n_landmarks).code == 0
    estimator = AdaptiveClassifier(n_landmarks=n_landmarks).fit(task.X, task.y, task.domain)
    model = load_model(tmp_path / "m")
    assert_allclose(model.predict_proba(files[1]), estimator.predict_proba(task.X[90:]), atol=1e-3)
    assert model.evidence["adapted"]["error"] == estimator.evidence_["adapted"]["error"]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--id", "tickets"], "no column 'tickets'; the closest is 'ticket'"),
        (["--text", "body"], "no column 'body'"),
        (["--lambda", "0"], "lambda cannot be 0"),
        (["--lambda", "1e39"], "lambda cannot be 1e+39"),
        (["--method", "best"], "'source_only'"),
        (["--metric", "rmse"], "Use one of: error, auc"),
        (["--threshold", "0.2"], "is for two classes"),
        (["--cost", "sales=2"], "Unknown class 'sales'"),
        (["--report", "x" * 300], "Cannot write"),
        (["--n-landmarks", "many"], "n_landmarks cannot be 'many'"),
        (["--encoding", "klingon"], "Unknown encoding"),
        (["--predictions", TARGET], "would be overwritten"),
        (["--predictions", "out.xlsx"], "Name it .csv"),
        (["--report", TARGET.parent], "is a folder"),
        (["--report", TARGET / "page.html"], "Cannot write"),
    ],
)
def test_a_mistake_gets_one_message_and_spares_earlier_outputs(
    cli, fitted, tmp_path, flags, message
):
    (tmp_path / "m").write_bytes(earlier := (fitted / "model.kcca").read_bytes())
    done = cli("fit", SOURCE, TARGET, "--label", "team", "--model", tmp_path / "m", *flags)
    assert (done.code, done.err.count("Error: ")) == (1, 1)
    assert message in done.err
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [earlier]


def test_an_ascii_terminal_still_gets_utf8_predictions(tmp_path):
    rows = ROOT / "tests/model/version_1/rows.csv"
    (tmp_path / "t.csv").write_text(rows.read_text().replace("size", "Größe"))
    commands = "kccadaml fit t.csv t.csv --label kind --model m; kccadaml predict m t.csv"
    output = shell(commands, tmp_path, PYTHONIOENCODING="ascii")
    assert "Gr\\xf6\\xdfe: number" in output
    assert "p_小" in output


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_leads_with_the_verdict_and_loads_nothing(fitted):
    page = Page(fitted / "report.html")
    parts = ["Next step", "Against the other models", "expected error", "Where it errs"]
    parts += ["Calibration", "number of labels", "What drives", "What adapting changed"]
    parts += ["What shifted", "The method", "heat map"]
    places = [page.text.index(part) for part in parts]
    assert not re.search(r"\d[eE][-+]\d", page.text)
    assert places == sorted(places)
    assert not page.attributes & {"src", "href"}
    assert "url(" not in page.text


def test_users_text_stays_text(cli, tmp_path):
    script, formula = "<script>alert(1)</script>", "=HYPERLINK(A1)"
    header = ["@id", "<img src=x onerror=y>", "{{ 7 * 7 }}\x1b[2J"]
    rows = [[f"+A{n}", n % 2 * 5 + n % 3, [script, formula][n % 2]] for n in range(30)]
    path = write_csv(tmp_path / "<b>.csv", [header, *rows])
    outputs = [f"--{name}={tmp_path / name}" for name in ("model", "predictions", "report")]
    done = cli("fit", path, path, "--label", header[2], "--id", "@id", *outputs)
    assert "\x1b" not in done.out + done.err
    page = Page(tmp_path / "report")
    assert not page.tags & {"script", "img"}
    assert all(text in page.text for text in (script, header[1], "{{ 7 * 7 }}", "<b>.csv"))
    written = parse_csv((tmp_path / "predictions").read_text())
    assert [row[:2] for row in written[:3]] == [
        ["'@id", "prediction"],
        ["'+A0", script],
        ["'+A1", f"'{formula}"],
    ]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_kill_leaves_the_earlier_output_and_no_draft(number, fitted, tmp_path):
    os.mkfifo(tmp_path / "rows.csv")  # nothing is written to it, so the command waits there
    (tmp_path / "out.csv").write_text(earlier := (fitted / "predictions.csv").read_text())
    command = ["kccadaml", "predict", fitted / "model.kcca", "rows.csv", "--output", "out.csv"]
    process = subprocess.Popen(
        command,
        cwd=tmp_path,
        env=environment(),
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # nohup would have it ignored
    )
    with (tmp_path / "rows.csv").open("w"):
        assert list(tmp_path.glob(".kccadaml.*"))
        process.send_signal(number)
        assert process.wait(60) == -number
    assert sorted(path.name for path in tmp_path.iterdir()) == ["out.csv", "rows.csv"]
    assert (tmp_path / "out.csv").read_text() == earlier
