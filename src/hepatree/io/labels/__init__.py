"""The parts of the mask reader, which is `hepatree.io.masks`."""
