# The grid of eq. 11 and 13. Each is a list to search, or one number.
a: [0.5, 0.6, 0.7, 0.8, 0.9, 1.0, 1.1, 1.2, 1.3, 1.4, 1.5]
lambda: [0.0625, 0.125, 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024]
seed: 0
repeats: 5  # draws of the labelled target rows, in tasks that set `labelled`
folds: 5  # of the labelled target rows, to choose a cell and estimate its error
order_study: []  # tasks on which to run the method as printed, too

# The public data sets. `origin` is wheel or publisher; `location` may name an address or a folder.
datasets: {}
tasks:
  own:
    source: data/source.csv
    target: data/target.csv
    labels: data/labels
    domains:
      label: team
    model:
      method: auto
      kernel: rbf
      scale: auto
      n_landmarks: auto
