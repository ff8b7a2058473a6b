"""Run tasks on a Ray cluster. Importing these modules does not import Ray."""
