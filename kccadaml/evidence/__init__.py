"""Say what the models' held-out predictions show. Nothing here is fitted."""
