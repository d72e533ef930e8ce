"""Check params.yaml, and write each stage's fingerprint: the files and libraries that it runs.

A stage depends on its fingerprint, so an edit or an upgrade reruns only the stages it affects.
DVC cannot watch installed libraries, so this stage runs every time.
"""

from pathlib import Path

from kccadaml.core.errors import InputError
from kccadaml.core.settings import KernelOptions, OutputOptions
from kccadaml.pipeline import optional_inputs
from kccadaml.pipeline.code import files_run_by
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.params import read_params
from kccadaml.pipeline.raw_params import PARAMS, read_yaml, uses_encoder
from kccadaml.runtime.atomic import write_json, write_text
from kccadaml.runtime.fingerprint import (
    NUMERICAL_LIBRARIES,
    ONNX_LIBRARIES,
    READER_LIBRARIES,
    TORCH_LIBRARIES,
    fingerprint,
    library_versions,
    stage_scripts,
)

FOLDER = Path("data/code")
NEWEST_DEPENDENCY = "data/code/scoring/${key}.json"  # of any stage in dvc.yaml


def code() -> None:
    params, named_tasks = read_params(), read_yaml(PARAMS)["tasks"]
    numerical, readers = _versions(NUMERICAL_LIBRARIES), _versions(READER_LIBRARIES)
    if any(map(uses_encoder, named_tasks.values())):
        readers += _versions((*TORCH_LIBRARIES, *ONNX_LIBRARIES))
    pipeline = read_yaml(Path("dvc.yaml"))["stages"]
    if NEWEST_DEPENDENCY not in pipeline["score"]["do"]["deps"]:
        raise InputError(
            "This project's dvc.yaml is from an earlier release. Run `kccadaml init --upgrade .`, "
            "which keeps your parameters and your own stages."
        )
    for stage, script in stage_scripts().items():
        files = [f"{fingerprint(path)}  {name}" for name, path in files_run_by(script).items()]
        lines = [*files, *numerical, *(readers if stage in ("encode", "domains") else ())]
        write_text(FOLDER / f"{stage}.txt", "\n".join([*lines, ""]))
    tracked = pipeline["domains"]["do"]["deps"]
    for name, raw_task in named_tasks.items():
        write_json(
            optional_inputs.FOLDER / f"{name}.json",
            optional_inputs.describe_inputs(raw_task, tracked),
        )
    # `gram` and `score` depend on these. dvc.yaml cannot list keys that a task may leave out.
    for name, task in params.tasks.items():
        kernel_options = task.model.model_dump(include=set(KernelOptions.model_fields))
        write_json(FOLDER / "kernel" / f"{name}.json", kernel_options)
        scoring = {
            "model": task.model.model_dump(include=set(OutputOptions.model_fields)),
            **optional_inputs.describe_scored(named_tasks[name]),
        }
        write_json(FOLDER / "scoring" / f"{name}.json", scoring)


def _versions(libraries: tuple[str, ...]) -> list[str]:
    return [f"{name} {version}" for name, version in library_versions(libraries).items()]


if __name__ == "__main__":
    start(code)
