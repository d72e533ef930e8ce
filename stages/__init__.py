"""One module for each pipeline stage: read its inputs, call the package, write its outputs."""

from kccadaml.runtime.startup import tune_process

tune_process()
