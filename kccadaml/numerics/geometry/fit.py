"""The kernel, the Gram matrix and the neighbour graph of one task."""

import numpy as np

from kccadaml.arrays import Matrix
from kccadaml.numerics.base.layout import Layout
from kccadaml.numerics.base.settings import Settings
from kccadaml.numerics.geometry.gram_blocks import build_gram
from kccadaml.numerics.geometry.kernel_fit import fit_kernel
from kccadaml.numerics.geometry.neighbours import nearest
from kccadaml.numerics.gram import Gram
from kccadaml.numerics.graph import Graph, build_graph
from kccadaml.numerics.kernel.kernels import Kernel
from kccadaml.numerics.memory import plan_landmarks
from kccadaml.numerics.order import runs_of_copies
from kccadaml.runner import Runner


def fit_geometry(
    X: Matrix, layout: Layout, settings: Settings, run: Runner
) -> tuple[Kernel, Gram, Graph]:
    n_landmarks = plan_landmarks(X, layout.n_classes, settings.n_landmarks)
    kernel = fit_kernel(X, layout, settings.kernel, settings.scale)
    points = kernel.points(X, np.float32)
    firsts, copies = runs_of_copies(X[layout.target])
    graph = build_graph(copies, *nearest(points[layout.n_source + firsts]))
    return kernel, build_gram(kernel, points, layout, n_landmarks, run), graph
