"""IBIMHAV-Net (Wu et al., arXiv 2111.03368). docs/ibimhav.md maps the paper to this code."""
