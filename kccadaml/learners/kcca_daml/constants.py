"""The method's constants. The kernel's, and the ridges, are in `kernels.constants`."""

import numpy as np

# Trust
TRUST_LEVELS = np.linspace(0, 1, 11)  # the posterior is smooth, so a coarse grid serves
EXPLAINED = 0.65  # the share of the target's variance that a fully trusted source accounts for
TRUST_CAUTION = 1.5  # log prior odds of no trust against full trust
LEAST_TRUST = 0.2  # a source trusted less adds only noise, and is left out
LEVEL_VARIANCE = 100.0  # of a number's change of level between domains: all but unknown
NUMBER_RIDGES = (0.02, 0.06, 0.2, 0.6, 2.0)  # a number may be nearly exact, or mostly noise

# The pairing
ROUNDS = 10  # by then few rows still change
START_GRAPH_SHARE, GRAPH_SHARE = 0.5, 0.35  # the graph's say, beside the regression's
LABEL_WEIGHT = 4  # in the graph, against a guess
SHARPNESS = 4.0  # of four classes' softmax: firm guesses, which a neighbour can still turn
SOURCE_SHARE_WEIGHT = 0.35  # of the source's class shares, against the labelled rows' own
HOLD = 0.25  # on the class shares: 1 would force them, though the target's may be skewed
SINKHORN_STEPS = 5  # so loose a hold has settled by then
PRESENCE = 0.5  # standard errors by which a class with no label must show, to get stand-in rows

# The pooled fit that steadies the pairing
LARGE_SOURCE = 5000  # rows; a few labels hardly move a least-squares fit to more
POOLED_LABEL_WEIGHT = 10  # of a labelled target row, against a source row
POOLED_IN_ROUNDS = 0.5  # of its say at the start, so that the rounds can still move

# How far classes form clusters
CLUSTER_NEIGHBOURS = 5  # few, so that a small class can still fill them
MANY_FEATURES = 300  # from here on, near rows of one class are no matter of course

# Sizes that only bound a cost
TRUST_LABELS = 500  # trust is sure long before this, and costs the cube
CLOSE_LABELS, CLOSE_ELEMENTS = 1000, 100_000_000  # further labels get the unlabelled rows' ridge
MOST_COPIES = 50  # of a row that are left out with it; more would magnify rounding
GRID_RANK = 16  # of eq. 13's preconditioner; K K has few large directions
GRID_BLOCK_ELEMENTS = 400_000  # scores of the cells that are solved together
# Folds only rank the cells, so they estimate the mean source loss from a sample, less finely.
FOLD_SCORES, FEWEST_FOLD_ROWS, FOLD_TOLERANCE = 1200, 300, 1e-3
