"""What the pipeline adds to the method: parameters, artefacts, the cluster and scoring."""
