"""Results in forms that people and other programs open."""
