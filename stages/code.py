"""For each stage, list the files and libraries that it runs. The stage depends on that list.

Naming the files in dvc.yaml would triple dvc.lock, which DVC rewrites after every stage.
"""

from pathlib import Path

from kccadaml.atomic import write_text
from kccadaml.console import say
from kccadaml.fingerprint import ENCODING, fingerprint, library_versions
from kccadaml.pipeline.code import files_run_by, stage_scripts
from kccadaml.pipeline.params import Params
from kccadaml.pipeline.stage import lacks_new_stages, start


def code(params: Params) -> None:
    libraries = [f"{name} {version}" for name, version in library_versions().items()]
    extra: dict[str, list[str]] = {}
    if any(task.encodes for task in params.tasks.values()):
        extra["encode"] = [f"{name} {own}" for name, own in library_versions(ENCODING).items()]
    if lacks_new_stages():
        say("Note: This project fits KCCA-DAML alone. For all learners: kccadaml init --upgrade .")
        # Its dvc.yaml does not watch which file plays which role, nor how the model decides.
        extra["domains"] = [f"{task.source} {task.target}" for task in params.tasks.values()]
        extra["export"] = [repr(task.settings) for task in params.tasks.values()]
    for stage, script in stage_scripts().items():
        files = [f"{fingerprint(path)}  {name}" for name, path in files_run_by(script).items()]
        lines = [*files, *libraries, *extra.get(stage, ())]
        write_text(Path("data/code", f"{stage}.txt"), "\n".join([*lines, ""]))


if __name__ == "__main__":
    start(code)
