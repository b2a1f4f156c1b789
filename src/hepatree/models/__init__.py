"""Models, the interface that they share, and the model file."""
