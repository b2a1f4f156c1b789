"""Labelled data sets in the layouts that they are published in, and splits by patient."""
