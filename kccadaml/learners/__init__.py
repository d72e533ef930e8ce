"""Each learner turns a problem and its splits into candidates."""
