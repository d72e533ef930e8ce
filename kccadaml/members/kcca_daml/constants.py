"""The method's constants. Those of the kernel and its penalties are in `kernels.constants`."""

import numpy as np

# Trust
TRUST_LEVELS = np.linspace(0, 1, 11)  # the posterior is smooth, so a coarse grid is enough
EXPLAINED = 0.65  # the share of the target's variance that a fully trusted source accounts for
TRUST_PRIOR_LOG_ODDS = 1.5  # of no trust against full trust
MIN_TRUST = 0.2  # a source that is trusted less adds only noise, and is left out
NUMBER_RIDGES = (0.02, 0.06, 0.2, 0.6, 2.0)  # a number may be nearly exact, or mostly noise

# The pairing
ROUNDS = 10  # by then few rows still change
START_GRAPH_SHARE, GRAPH_SHARE = 0.5, 0.35  # label propagation's weight in the scores
LABEL_WEIGHT = 4  # a true label's weight in label propagation, where a pseudo-label has 1
# Of the pseudo-labels' softmax, for four classes. It makes them confident, but able to change.
INVERSE_TEMPERATURE = 4.0
SOURCE_SHARE_WEIGHT = 0.35  # of the source's class shares, against those of the labelled rows
SINKHORN_DAMPING = 0.25  # 1 would enforce the expected class shares, which may well be wrong
SINKHORN_STEPS = 5  # with that damping, enough to converge
# A stand-in source lies on the target's own rows, and at full weight would pin each to the old
# model's class. So in the rounds, all of it counts as this many rows.
STAND_IN_ROWS = 15
PRESENCE_Z = 0.5  # standard errors of evidence that a class with no label occurs in the target

# The pooled logistic regression that is mixed into the pairing when the source is large.
# On 30,000 Fashion-MNIST images with 1,000 landmarks, it lowers the error from 16.4% to 15.1%.
LARGE_SOURCE = 5000  # rows
POOLED_LABEL_WEIGHT = 10  # of a labelled target row, against a source row
POOLED_SHARE_IN_ROUNDS = 0.5  # a factor on its mixing weight during self-training

# The measure of how far classes form clusters
CLUSTER_NEIGHBOURS = 5  # few, so that a small class can still fill them
MANY_FEATURES = 300  # with fewer, the measure is discounted

# Limits on time and memory
TRUST_LABELS = 500  # enough to estimate trust, whose cost is cubic in the labels
# Labels beyond these limits keep a pseudo-label's noise variance in the regression.
MAX_LOW_NOISE_LABELS, MAX_LOW_NOISE_ELEMENTS = 1000, 100_000_000
MAX_COPIES = 50  # duplicates that leave-one-out excludes; more would magnify rounding errors
GRID_RANK = 16  # of eq. 13's preconditioner; K K has few large eigenvalues
GRID_BLOCK_ELEMENTS = 400_000  # scores of the cells that are solved together
# Folds only rank the cells, so they estimate the source loss from a sample, at a loose tolerance.
FOLD_SCORES, MIN_FOLD_ROWS, FOLD_TOLERANCE = 1200, 300, 1e-3

# Of a source row's residual in the reduced set's fit, since the model is used on the target.
REDUCED_SOURCE_WEIGHT = 0.2
