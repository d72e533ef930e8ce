"""For each stage, list the files that it runs with their hashes. The stage depends on that list.

Naming the files in dvc.yaml would triple dvc.lock, which DVC rewrites after every stage.
"""

from pathlib import Path

from kccadaml.atomic import write_text
from kccadaml.fingerprint import fingerprint
from kccadaml.pipeline.code import files_run_by, stage_scripts
from kccadaml.pipeline.stage.params import Params
from kccadaml.pipeline.stage.start import start


def code(params: Params) -> None:
    for stage, script in stage_scripts().items():
        lines = (f"{fingerprint(path)}  {name}\n" for name, path in files_run_by(script).items())
        write_text(Path("data/code", f"{stage}.txt"), "".join(lines))


if __name__ == "__main__":
    start(code)
