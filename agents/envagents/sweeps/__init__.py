"""`agent sweep`: a grid of experiments from one file, on local cores or on Ray."""
