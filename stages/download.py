"""Fetch one public data set into the download cache, and write a receipt of its hashes."""

from kccadaml.atomic import write_json
from kccadaml.pipeline.params import Params, receipt
from kccadaml.pipeline.stage import start
from kccadaml.public.catalogue import remotes
from kccadaml.public.downloads import fetch


def download(params: Params, dataset: str) -> None:
    files = remotes(dataset, params.datasets[dataset])
    # A task added later fetches for itself, so the receipt need not depend on the tasks.
    if any(task.dataset == dataset for task in params.tasks.values()):
        for file in files:
            fetch(file)
    write_json(receipt(dataset), {file.name: file.sha256 for file in files})


if __name__ == "__main__":
    start(download)
