"""A conversion from start to end: plan, tasks, executors, resume."""
