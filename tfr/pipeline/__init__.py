"""A conversion from start to end: the plan, its tasks and the result."""
