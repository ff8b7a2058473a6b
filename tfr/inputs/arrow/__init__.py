"""Tables that are Arrow arrays already, such as a pandas DataFrame."""
