"""Denoising diffusion: the process, its samplers, and the U-Net that denoises."""
