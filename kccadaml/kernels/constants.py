"""Statistical constants of the kernel and its fits. Sizes that only bound a cost are in limits."""

# The columns' scales
UNEVEN = 10  # a column with this many times the median spread would dominate the distances
MOSTLY_ZERO = 0.1  # below this share of non-zero cells, a column's spread is its range
SCALING_Z = 3  # standard errors by which the source's labels must prefer another scaling
TRIAL_RIDGE = 0.2  # of the regression that compares scalings; labels there may be noisy

# The kernel. The "view" is a row's normalised PCA projection. Stored models depend on DEGREE and
# VIEW_SOFTNESS.
DEGREE = 3  # of the polynomial kernel
VIEW_SOFTNESS = 0.1  # so that a row near the centre, whose direction is noise, stays short
COMPONENTS = 30  # enough to hold the classes' shape, and few enough to drop most noise
WHITENING = 0.3  # a component is divided by its deviation to this power, so that none dominates
MEDIAN_DISTANCE, VIEW_MEDIAN_DISTANCE = 1.0, 1.2  # squared, between two rows, after scaling
CONSTANT = 0.15  # added to the kernel, in place of an intercept
MIN_REFERENCE_ROWS = 200  # with fewer target rows, source rows help to shape the kernel
# Values are clipped at this many typical distances, past which rounding would swamp the ridges.
CLIP_DISTANCES = {"rbf": 1e4, "cosine": 1e12, "linear": 30.0, "polynomial": 8.0}

# Landmarks of the Nyström approximation
TARGET_LANDMARKS = 2 / 3  # most come from the target, where the model is used
NEGLIGIBLE_RESIDUAL = 0.01  # of the kernel's diagonal; far below every ridge

# The nearest-neighbour graph, for label propagation
NEIGHBOURS = 10  # enough to connect a cluster, and few enough to stay inside it
VIEW_SHARE = 0.2  # of a distance; the view stabilises it where the columns are noisy
FALL_OFF = 4  # the furthest neighbour weighs exp(-FALL_OFF)
NEAR_DECAY = 0.95  # of each step of a short walk
FAR_STEPS, FAR_DECAY = 30, 0.9  # long enough for a few labels to reach whole clusters

# Ridges: the noise variance of a row's label, for a kernel whose diagonal is near one
SOURCE_RIDGE, LABELLED_RIDGE = 0.07, 0.05  # known labels are nearly interpolated
UNLABELLED_RIDGE = 0.7  # pseudo-labels count only where their neighbours agree

# Penalties on the kernel norm, over the number of rows. Separable rows have no minimum without.
PENALTIES = (0.01, 0.1, 1.0)  # the first is KCCA-DAML's; the baselines try them all
FIT_TOLERANCE = 1e-4  # probabilities then lie within a percent of the optimum's
FREE_INTERCEPT = 1e3  # a constant this many times the top eigenvalue is nearly unpenalised
