stages:
  # Checks params.yaml, and lists for each stage below the hashes of the files that it imports and
  # the versions of its libraries. It runs every time, since DVC cannot watch a library.
  # In data/code/inputs it notes each task's source and old model, which a task may leave out.
  code:
    cmd: python -m stages.code
    always_changed: true
    outs: [data/code]

  # The files go to a cache outside the project; the output is their hashes.
  download:
    foreach: ${datasets}
    do:
      cmd: python -m stages.download ${key}
      params:
        - datasets.${key}
      deps:
        - data/code/download.txt
      outs:
        - data/raw/${key}.json

  # Texts and images through their encoders. The vectors go to the same cache as downloads.
  encode:
    foreach: ${tasks}
    do:
      cmd: python -m stages.encode ${key}
      params:
        - tasks.${key}.target
        - tasks.${key}.domains
      deps:
        - data/code/encode.txt
        - data/code/inputs/${key}.json
        - ${item.target}
      outs:
        - data/work/${key}/encoders.json

  # Features, the labelled target rows of each split, and the sealed labels.
  domains:
    foreach: ${tasks}
    do:
      cmd: python -m stages.domains ${key}
      params:
        - seed
        - repeats
        - folds
        - tasks.${key}.target
        - tasks.${key}.domains
      deps:
        - data/code/domains.txt
        - data/work/${key}/encoders.json
        - data/code/inputs/${key}.json
        - ${item.target}
      outs:
        - data/work/${key}/rows
        - data/work/${key}/splits.parquet
        - data/sealed/${key}.parquet

  # The kernel and the neighbour graph.
  gram:
    foreach: ${tasks}
    do:
      cmd: python -m stages.gram ${key}
      deps:
        - data/code/gram.txt
        - data/code/kernel/${key}.json  # the task's kernel, scale and n_landmarks
        - data/work/${key}/rows
      outs:
        - data/work/${key}/gram

  # w_S.
  source:
    foreach: ${tasks}
    do:
      cmd: python -m stages.source ${key}
      deps:
        - data/code/source.txt
        - data/work/${key}/gram
      outs:
        - data/work/${key}/source.npz

  # ŵ_T, the pairing and w_KCCA.
  kcca:
    foreach: ${tasks}
    do:
      cmd: python -m stages.kcca ${key}
      deps:
        - data/code/kcca.txt
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/source.npz
      outs:
        - data/work/${key}/kcca.npz

  # Every cell of eq. 13, and the choice of one.
  grid:
    foreach: ${tasks}
    do:
      cmd: python -m stages.grid ${key}
      params: [a, lambda]
      deps:
        - data/code/grid.txt
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/kcca.npz
      outs:
        - data/work/${key}/grid.npz

  # The same kernel without adapting, and the two textbook models.
  baselines:
    foreach: ${tasks}
    do:
      cmd: python -m stages.baselines ${key}
      deps:
        - data/code/baselines.txt
        - data/work/${key}/rows
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/source.npz
      outs:
        - data/work/${key}/baselines.npz

  # Linear models, boosting and networks, fitted to the source alone.
  teachers:
    foreach: ${tasks}
    do:
      cmd: python -m stages.teachers ${key}
      deps:
        - data/code/teachers.txt
        - data/work/${key}/rows
      outs:
        - data/work/${key}/teachers.npz

  # The student and the pooled model, for each split and fold; and a number's noise model.
  student:
    foreach: ${tasks}
    do:
      cmd: python -m stages.student ${key}
      deps:
        - data/code/student.txt
        - data/work/${key}/rows
        - data/work/${key}/splits.parquet
        - data/work/${key}/teachers.npz
      outs:
        - data/work/${key}/student

  # The model file, the predictions and the HTML page; with `onnx: true` in `model`, a graph too.
  export:
    foreach: ${tasks}
    do:
      cmd: python -m stages.export ${key}
      params:
        - tasks.${key}.model
      deps:
        - data/code/export.txt
        - data/work/${key}/rows
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/grid.npz
        - data/work/${key}/baselines.npz
        - data/work/${key}/student
      outs:
        - results/${key}

  # The only stage of a default run that reads the sealed labels.
  score:
    foreach: ${tasks}
    do:
      cmd: python -m stages.score ${key}
      deps:
        - data/code/score.txt
        - data/code/scoring/${key}.json  # the task's method, metric, decisions, test and later files
        - data/work/${key}/rows
        - data/work/${key}/gram
        - data/work/${key}/splits.parquet
        - data/work/${key}/grid.npz
        - data/work/${key}/baselines.npz
        - data/work/${key}/student
        - data/sealed/${key}.parquet
      outs:
        - metrics/tasks/${key}.json:
            cache: false

  # Optional: the method as printed, on sorted and on shuffled rows.
  study:
    foreach: ${order_study}
    do:
      cmd: python -m stages.study ${item}
      params: [a, lambda]
      deps:
        - data/code/study.txt
        - data/work/${item}/gram
        - data/work/${item}/splits.parquet
        - data/work/${item}/source.npz
        - data/work/${item}/kcca.npz
        - data/sealed/${item}.parquet
      metrics:
        - metrics/study/${item}.json:
            cache: false

  # The summary of all tasks.
  report:
    cmd: python -m stages.report
    params: [tasks]
    deps:
      - data/code/report.txt
      - metrics/tasks
    outs:
      - metrics/report.md:
          cache: false
      - metrics/heat_maps:
          cache: false
      - metrics/plots:
          cache: false
      - metrics/summary.json:
          cache: false
    metrics:
      - metrics/headline:
          cache: false

plots:
  - metrics/plots/learning_curve:
      title: The student against the number of new labels
      x: labels
      y: [with_old, without_old]
      y_label: Brier score or RMSE
  - metrics/plots/calibration:
      title: Calibration
      x: predicted
      y: observed
  - metrics/plots/precision_recall:
      title: Precision against recall
      x: recall
      y: precision
  - metrics/plots/later:
      title: The error on later rows
      template: bar_horizontal
      x: error
      y: segment
  - metrics/plots/a:
      x: a
      y: error
      y_label: lowest error
  - metrics/plots/lambda:
      x: lambda
      y: error
      y_label: lowest error
