"""A case in the browser: the report, and all that the planner shares with it."""
