stages:
  # The files go to a cache outside the project; the output is their hashes.
  download:
    foreach: ${datasets}
    do:
      cmd: python -m stages.download ${key}
      params:
        - datasets.${key}
      deps:
        - stages/download.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data/options.py
        - kccadaml/data/public/catalogue.py
        - kccadaml/data/public/downloads.py
        - kccadaml/errors.py
        - kccadaml/numerics/base/arrays.py
        - kccadaml/numerics/base/cells.py
        - kccadaml/numerics/base/settings.py
        - kccadaml/workflow/stage/params.py
        - kccadaml/workflow/stage/start.py
      outs:
        - data/raw/${key}.json

  # Features, labelled target rows for each split, and the sealed labels.
  domains:
    foreach: ${tasks}
    do:
      cmd: python -m stages.domains ${key}
      params:
        - seed
        - repeats
        - folds
        - tasks.${key}.domains
      deps:
        - ${item.source}
        - ${item.target}
        - stages/domains.py
        - kccadaml/archive.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data
        - kccadaml/errors.py
        - kccadaml/numerics/base
        - kccadaml/numerics/kernel/distances.py
        - kccadaml/numerics/kernel/scaling.py
        - kccadaml/numerics/order.py
        - kccadaml/workflow/parquet.py
        - kccadaml/workflow/sealing.py
        - kccadaml/workflow/splits.py
        - kccadaml/workflow/stage
      outs:
        - data/work/${key}/rows
        - data/work/${key}/names
        - data/work/${key}/splits.parquet
        - data/sealed/${key}.parquet

  # The kernel and the neighbour graph.
  gram:
    foreach: ${tasks}
    do:
      cmd: python -m stages.gram ${key}
      params:
        - tasks.${key}.model
      deps:
        - data/work/${key}/rows
        - stages/gram.py
        - kccadaml/__init__.py
        - kccadaml/archive.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data/options.py
        - kccadaml/errors.py
        - kccadaml/fingerprint.py
        - kccadaml/numerics/base
        - kccadaml/numerics/geometry
        - kccadaml/numerics/gram.py
        - kccadaml/numerics/graph.py
        - kccadaml/numerics/kernel
        - kccadaml/numerics/memory.py
        - kccadaml/numerics/operators.py
        - kccadaml/numerics/runner.py
        - kccadaml/workflow/cluster.py
        - kccadaml/workflow/gram_file.py
        - kccadaml/workflow/stage
        - kccadaml/workflow/tasks.py
      outs:
        - data/work/${key}/gram

  # w_S.
  source:
    foreach: ${tasks}
    do:
      cmd: python -m stages.source ${key}
      deps:
        - data/work/${key}/rows
        - data/work/${key}/gram
        - stages/source.py
        - kccadaml/archive.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data/options.py
        - kccadaml/errors.py
        - kccadaml/numerics/base
        - kccadaml/numerics/gram.py
        - kccadaml/numerics/logistic
        - kccadaml/numerics/operators.py
        - kccadaml/numerics/supervised.py
        - kccadaml/workflow/gram_file.py
        - kccadaml/workflow/stage
      outs:
        - data/work/${key}/source.npz

  # ŵ_T, the pairing and w_KCCA.
  kcca:
    foreach: ${tasks}
    do:
      cmd: python -m stages.kcca ${key}
      deps:
        - data/work/${key}/rows
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/source.npz
        - stages/kcca.py
        - kccadaml/__init__.py
        - kccadaml/archive.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data/options.py
        - kccadaml/errors.py
        - kccadaml/fingerprint.py
        - kccadaml/numerics/anchors.py
        - kccadaml/numerics/base
        - kccadaml/numerics/gram.py
        - kccadaml/numerics/graph.py
        - kccadaml/numerics/kcca
        - kccadaml/numerics/logistic
        - kccadaml/numerics/operators.py
        - kccadaml/numerics/runner.py
        - kccadaml/numerics/supervised.py
        - kccadaml/workflow/cluster.py
        - kccadaml/workflow/gram_file.py
        - kccadaml/workflow/parquet.py
        - kccadaml/workflow/splits.py
        - kccadaml/workflow/stage
        - kccadaml/workflow/tasks.py
      outs:
        - data/work/${key}/kcca.npz

  # Every cell of eq. 13, and the choice of one.
  grid:
    foreach: ${tasks}
    do:
      cmd: python -m stages.grid ${key}
      params:
        - a
        - lambda
      deps:
        - data/work/${key}/rows
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/kcca.npz
        - stages/grid.py
        - kccadaml/__init__.py
        - kccadaml/archive.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data/options.py
        - kccadaml/errors.py
        - kccadaml/fingerprint.py
        - kccadaml/numerics/anchors.py
        - kccadaml/numerics/base
        - kccadaml/numerics/gram.py
        - kccadaml/numerics/grid.py
        - kccadaml/numerics/logistic
        - kccadaml/numerics/operators.py
        - kccadaml/numerics/runner.py
        - kccadaml/numerics/selection/calibration.py
        - kccadaml/numerics/selection/choice.py
        - kccadaml/workflow/cluster.py
        - kccadaml/workflow/gram_file.py
        - kccadaml/workflow/parquet.py
        - kccadaml/workflow/results.py
        - kccadaml/workflow/splits.py
        - kccadaml/workflow/stage
        - kccadaml/workflow/tasks.py
      outs:
        - data/work/${key}/grid.npz

  # The same kernel without adapting, and the two textbook models.
  baselines:
    foreach: ${tasks}
    do:
      cmd: python -m stages.baselines ${key}
      deps:
        - data/work/${key}/rows
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/source.npz
        - stages/baselines.py
        - kccadaml/archive.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data/options.py
        - kccadaml/errors.py
        - kccadaml/numerics/base
        - kccadaml/numerics/baselines.py
        - kccadaml/numerics/gram.py
        - kccadaml/numerics/kernel
        - kccadaml/numerics/logistic
        - kccadaml/numerics/operators.py
        - kccadaml/numerics/selection/calibration.py
        - kccadaml/numerics/selection/choice.py
        - kccadaml/numerics/supervised.py
        - kccadaml/numerics/textbook.py
        - kccadaml/workflow/gram_file.py
        - kccadaml/workflow/parquet.py
        - kccadaml/workflow/results.py
        - kccadaml/workflow/splits.py
        - kccadaml/workflow/stage
      outs:
        - data/work/${key}/baselines.npz

  # The model file, the predictions and the HTML page.
  export:
    foreach: ${tasks}
    do:
      cmd: python -m stages.export ${key}
      deps:
        - data/work/${key}/rows
        - data/work/${key}/names
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/kcca.npz
        - data/work/${key}/grid.npz
        - data/work/${key}/baselines.npz
        - stages/export.py
        - kccadaml/archive.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data/features
        - kccadaml/data/options.py
        - kccadaml/data/tables
        - kccadaml/errors.py
        - kccadaml/model
        - kccadaml/numerics/anchors.py
        - kccadaml/numerics/base
        - kccadaml/numerics/gram.py
        - kccadaml/numerics/kernel
        - kccadaml/numerics/operators.py
        - kccadaml/numerics/outcome.py
        - kccadaml/numerics/predictor.py
        - kccadaml/numerics/selection
        - kccadaml/report/heat_map
        - kccadaml/report/page
        - kccadaml/report/rendering.py
        - kccadaml/report/verdict.py
        - kccadaml/workflow/gram_file.py
        - kccadaml/workflow/parquet.py
        - kccadaml/workflow/results.py
        - kccadaml/workflow/splits.py
        - kccadaml/workflow/stage
      outs:
        - results/${key}

  # The only default stage that reads the sealed labels.
  score:
    foreach: ${tasks}
    do:
      cmd: python -m stages.score ${key}
      deps:
        - data/work/${key}/rows
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/grid.npz
        - data/work/${key}/baselines.npz
        - data/sealed/${key}.parquet
        - stages/score.py
        - kccadaml/archive.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data/options.py
        - kccadaml/errors.py
        - kccadaml/numerics/base
        - kccadaml/numerics/gram.py
        - kccadaml/numerics/operators.py
        - kccadaml/numerics/selection
        - kccadaml/workflow/gram_file.py
        - kccadaml/workflow/parquet.py
        - kccadaml/workflow/results.py
        - kccadaml/workflow/scoring.py
        - kccadaml/workflow/splits.py
        - kccadaml/workflow/stage
      outs:
        - metrics/tasks/${key}.json:
            cache: false

  # Optional: the method as printed, on sorted and on shuffled rows.
  study:
    foreach: ${order_study}
    do:
      cmd: python -m stages.study ${item}
      params:
        - a
        - lambda
      deps:
        - data/work/${item}/rows
        - data/work/${item}/gram
        - data/work/${item}/splits.parquet
        - data/work/${item}/source.npz
        - data/work/${item}/kcca.npz
        - data/sealed/${item}.parquet
        - stages/study.py
        - kccadaml/archive.py
        - kccadaml/atomic.py
        - kccadaml/console.py
        - kccadaml/data/options.py
        - kccadaml/errors.py
        - kccadaml/numerics/anchors.py
        - kccadaml/numerics/base
        - kccadaml/numerics/gram.py
        - kccadaml/numerics/grid.py
        - kccadaml/numerics/kcca/ridge.py
        - kccadaml/numerics/logistic
        - kccadaml/numerics/operators.py
        - kccadaml/numerics/positional.py
        - kccadaml/numerics/runner.py
        - kccadaml/numerics/selection
        - kccadaml/workflow/gram_file.py
        - kccadaml/workflow/parquet.py
        - kccadaml/workflow/results.py
        - kccadaml/workflow/scoring.py
        - kccadaml/workflow/splits.py
        - kccadaml/workflow/stage
      metrics:
        - metrics/study/${item}.json:
            cache: false

  # It depends on all of params.yaml, so that a key which no stage reads is still checked.
  report:
    cmd: python -m stages.report
    params:
      - params.yaml:
    deps:
      - metrics/tasks
      - stages/report.py
      - kccadaml/atomic.py
      - kccadaml/console.py
      - kccadaml/data/options.py
      - kccadaml/errors.py
      - kccadaml/numerics/base/arrays.py
      - kccadaml/numerics/base/cells.py
      - kccadaml/numerics/base/settings.py
      - kccadaml/report/heat_map
      - kccadaml/report/rendering.py
      - kccadaml/report/summary
      - kccadaml/workflow/stage/params.py
      - kccadaml/workflow/stage/start.py
    outs:
      - metrics/report.md: {cache: false}
      - metrics/heat_maps: {cache: false}
      - metrics/plots: {cache: false}
    metrics:
      - metrics/summary.json: {cache: false}

plots:
  - metrics/plots/a: {x: a, y: error, y_label: lowest error (%)}
  - metrics/plots/lambda: {x: lambda, y: error, y_label: lowest error (%)}
