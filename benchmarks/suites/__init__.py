"""One module for each suite. Each has `run(options, report)`, and a docstring that is its title."""
