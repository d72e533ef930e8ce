"""The names in a model file are its format. Renaming a field in the code must not change them."""

from dataclasses import fields
from pathlib import Path

import pytest

from kccadaml.columns.inference import KINDS
from kccadaml.storage import checks
from kccadaml.storage.model_file import load_model
from kccadaml.storage.parts import PARTS, STORED_NAMES

STORED_FIELDS = {
    "model": (
        "schema predictor answering usual best_params evidence background validation seen has_rows "
        "typical_noise"
    ),
    "seen rows": "filters chance spacing",
    "schema": (
        "label classes id columns unused reading label_mark matrix group time old_model "
        "domain target_domain tuned label_unit label_fillers by"
    ),
    "reading": "encoding decimal no_header",
    "image column": "name weight encoder embedding",
    "vector column": "name weight embedding",
    "date column": "name weight parts centre deviation day_first",
    "number column": (
        "name weight fill centre deviation gaps low high mark unit fillers skips_other_units"
    ),
    "text column": "name weight terms idf encoder embedding",
    "category column": "name weight levels spellings is_cased",
    "matrix columns": "fences fill gaps roles",
    "fences": "low high",
    "embedding": "centre length",
    "pretrained": "modality name revision fingerprint onnx prefix image_version",
    "onnx settings": "file max_tokens pooling_modes normalises lowercases unpooled_prompt width",
    "tuned columns": "names network classes centre scale",
    "tuned encoder": "encoder down up head_weights head_bias",
    "usual": "edges shares far level_shares odd_sites",
    "classes": "n_outputs",
    "number": "centre scale",
    "decision": "costs class_weights",
    "validation": "held_out labels training_share shipped on_target rarer_class stated_positive",
    "labels": "rows y weights groups",
    "interval": (
        "level levels multipliers power floor never_negative scale ordinary excess_spread "
        "lowest highest"
    ),
    "row scale": "design forest exponent features centre deviation slopes site site_factors",
    "mixture": "response members weights smoothing",
    "kernel predictor": "basis weights response slopes",
    "basis": "kernel rows views",
    "kernel": "name scale centre components view_scale constant",
    "student": "panel slopes bias expansions",
    "expansion": "kernel centroids coefficients slopes term_slopes bias",
    "version 3 student": (
        "panel slopes bias expansions views sizes rows coefficients domain_classifier"
    ),
    "view": "of_text scale centre term_scale term_centre distance_weights n_numbers",
    "panel": "response design teachers importance text_leads has_pattern",
    "teacher": "name bias linear form trees source logs estimator network weight",
    "version 2 teacher": (
        "name bias linear form trees source logs estimator network weight is_forest preprocessor "
        "transform vector_model"
    ),
    "logs": "shift response highest",
    "design": (
        "numbers flags rare_flags terms vectors centre deviation knots normal_scores term_scale "
        "limits"
    ),
    "linear": "weights bias",
    "trees": "roots feature threshold left values",
    "pooled": "response design model",
    "sum": "parts",
    "excess": "rules features forest scale",
    "rules": "features signs cuts",
    "score columns": "classes names form in_percent sums_to_one decimal_mark unit fillers",
    "earlier model": "classes model",
    "version 1 category column": "name weight levels spellings is_cased",
    "score features": "outputs n_outputs n_later_features has_presence_flag",
    "old predictor": "response features preprocessor surrogates floors correction",
    "correction": "slope rest site site_weights",
    "tags column": "name weight tags separator",
    "site column": "name weight levels spellings is_cased",
    "site feature": "index n_sites unit",
    "mixed model": "teachers expansion site sloped site_weights site_share",
    "score forest": "teachers trees",
    "network": "centre weights biases",
    "log link": "centre scale highest",
    "logit link": "centre scale",
}


def test_every_part_is_stored_under_the_formats_names():
    found = {
        name: {part.field_names.get(f.name, f.name) for f in fields(part.kind) if f.init}
        for name, part in PARTS.items()
    }
    assert found == {name: set(names.split()) for name, names in STORED_FIELDS.items()}


def test_every_kind_of_column_can_be_stored():
    assert STORED_NAMES.keys() >= set(KINDS)


def test_the_checks_on_opening_name_fields_that_exist():
    """They go by name, so a renamed field would lose its check in silence."""
    names = {f.name for part in PARTS.values() for f in fields(part.kind)}
    checked = checks.INDICES | checks.MAY_BE_INFINITE | checks.POSITIVE | checks.NOT_NEGATIVE
    assert (checked | checks.UPPER_LIMITS.keys()) - names == set()
    assert checks.ARRAY_SHAPES.keys() - PARTS.keys() == set()


@pytest.mark.parametrize(
    "path",
    sorted(Path(__file__).parent.glob("version_*/*.kcca")),
    ids=lambda path: f"{path.parent.name}-{path.stem}",
)
def test_an_earlier_models_evidence_has_the_keys_that_programs_read(path):
    evidence = load_model(path).evidence
    assert evidence["sampling"]["withheld"] is None
    assert evidence["drift"] == {"expected": 0, "worst": 0}
