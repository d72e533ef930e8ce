"""Reports: the HTML page of one model, and the summary of a pipeline run."""
