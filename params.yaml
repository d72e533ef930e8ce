# The grid of eq. 11 and 13. Each is a list to search, or one number.
a: [0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3, 1.4, 1.5]
lambda: [0.0625, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]
seed: 0
repeats: 5  # draws of the labelled target rows, in tasks that set `labelled`
folds: 5  # of the labelled target rows, to choose a cell and estimate its error
order_study: []  # tasks on which to run the method as printed, too

# The public data sets. `origin` is wheel or publisher; `location` may name an address or a folder.
datasets:
  newsgroups:
    origin: wheel
    location: null
  mnist:
    origin: wheel
    location: null
  dermatology:
    origin: wheel
    location: null
  uci:
    origin: wheel
    location: null

tasks:
  news1:
    source: data/raw/newsgroups.json
    target: data/raw/newsgroups.json
    domains:
      source_groups: [comp.windows.x, rec.autos]
      target_groups: [comp.os.ms-windows.misc, rec.motorcycles]
      min_count: 30
      max_terms: 100000
      labelled: 150
    model: {method: auto, kernel: rbf, scale: auto, n_landmarks: auto}
  news2:
    source: data/raw/newsgroups.json
    target: data/raw/newsgroups.json
    domains:
      source_groups: [comp.sys.ibm.pc.hardware, rec.sport.baseball]
      target_groups: [comp.sys.mac.hardware, rec.sport.hockey]
      min_count: 30
      max_terms: 100000
      labelled: 150
    model: {method: auto, kernel: rbf, scale: auto, n_landmarks: auto}
  mnist:
    source: data/raw/mnist.json
    target: data/raw/mnist.json
    domains:
      classes: [3, 8]
      rows: 800
      source_rows: 375
      bias_columns: 375
      labelled: 100
    model: {method: auto, kernel: rbf, scale: auto, n_landmarks: auto}
  dermatology:
    source: data/raw/dermatology.json
    target: data/raw/dermatology.json
    domains:
      rows_per_feature: 10
      labelled: 30
    model: {method: auto, kernel: rbf, scale: auto, n_landmarks: auto}

  wine:
    source: data/raw/uci.json
    target: data/raw/uci.json
    domains:
      table: wine
      labelled: 50
    model: {method: auto, kernel: rbf, scale: auto, n_landmarks: auto}

  abalone:
    source: data/raw/uci.json
    target: data/raw/uci.json
    domains:
      table: abalone
      labelled: 50
    model: {method: auto, kernel: rbf, scale: auto, n_landmarks: auto}
