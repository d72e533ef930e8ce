"""Why a model predicts what it does, what adapting changed, and what shifted in the data."""
