"""One HTML page that holds a whole result, and needs no network."""
