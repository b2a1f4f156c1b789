"""Losses that methods share."""

import torch
from torch import Tensor
from torch.nn import functional


def soft_dice(probability: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Dice of soft counts, pooled over the batch."""
    weighted = probability * weight
    return (2 * (weighted * target).sum() + 1) / (weighted.sum() + (target * weight).sum() + 1)


def weighted_mean(values: Tensor, weight: Tensor) -> Tensor:
    return (values * weight).sum() / (weight.sum() + 1e-5)


def entropy_loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Binary cross-entropy, where the target is known."""
    entropy = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    return entropy / (weight.sum() + 1)


def mask_loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy plus Dice loss."""
    return entropy_loss(logits, target, weight) + 1 - soft_dice(logits.sigmoid(), target, weight)


def weighted_dice_loss(probability: Tensor, target: Tensor, weight: Tensor, beta: float = 6) -> Tensor:
    """1 - TP / (TP + beta (FP + FN) / 2), pooled over the batch: Huang et al.'s loss, and IBIMHAV-Net's."""
    hits = (probability * target * weight).sum()
    misses = ((probability + target) * weight).sum() - 2 * hits
    return 1 - (hits + 1e-5) / (hits + beta / 2 * misses + 1e-5)


def parts_loss(logits: Tensor, parts: Tensor) -> Tensor:
    """Cross-entropy over the voxels that belong to a part. Each logit stands for a block of 2 x 2 x 2."""
    labels = torch.arange(1, logits.shape[1] + 1, device=parts.device).view(-1, 1, 1, 1)
    shares = functional.avg_pool3d((parts == labels).float(), 2)
    return -(shares * logits.log_softmax(dim=1)).sum() / (shares.sum() + 1)
