"""Many scans in one run, which can be stopped and resumed."""
