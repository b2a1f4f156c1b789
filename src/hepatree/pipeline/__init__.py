"""The main job: a scan in, a segmentation out."""
