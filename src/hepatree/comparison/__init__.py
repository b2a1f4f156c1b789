"""Several methods, trained and scored on one split."""
