"""The planner: a case in the browser, where it can be planned and corrected."""
