"""A model as an ONNX graph. Each function here mirrors one that predicts in NumPy.

graph       build nodes with Python's operators
inputs      from raw columns to features
learners    the teachers and their preprocessing
predictors  the members, and their mixture
onnx_file   the outputs and the metadata, checked on the rows of `trial_rows`
"""
