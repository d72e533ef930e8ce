"""Fetch one public data set into the download cache, and write a receipt of its hashes."""

from kccadaml.core.errors import check_choice
from kccadaml.datasets.catalogue import remotes
from kccadaml.datasets.downloads import fetch
from kccadaml.pipeline.entry import start
from kccadaml.pipeline.params import read_params, receipt
from kccadaml.runtime.atomic import write_json


def download(dataset: str) -> None:
    params = read_params()
    check_choice("data set", dataset, params.datasets)
    files = remotes(dataset, params.datasets[dataset])
    # If a task is added later, its `domains` stage fetches the files. So the receipt stays valid.
    if any(task.dataset == dataset for task in params.tasks.values()):
        for file in files:
            fetch(file)
    write_json(receipt(dataset), {file.name: file.sha256 for file in files})


if __name__ == "__main__":
    start(download)
