"""GATSegDiff (Zhang et al., arXiv 2411.00617). docs/gatsegdiff.md maps the paper to this code."""
