"""Losses that methods share."""

from torch import Tensor
from torch.nn import functional


def soft_dice(probability: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Dice of soft counts, pooled over the batch."""
    weighted = probability * weight
    return (2 * (weighted * target).sum() + 1) / (weighted.sum() + (target * weight).sum() + 1)


def mask_loss(logits: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Cross-entropy plus Dice loss, where the target is known."""
    entropy = functional.binary_cross_entropy_with_logits(logits, target, weight, reduction="sum")
    return entropy / (weight.sum() + 1) + 1 - soft_dice(logits.sigmoid(), target, weight)


def parts_loss(logits: Tensor, parts: Tensor) -> Tensor:
    """Cross-entropy over the voxels that belong to a part."""
    classes = parts[:, 0].long() - 1
    entropy = functional.cross_entropy(logits, classes, ignore_index=-1, reduction="sum")
    return entropy / ((classes >= 0).sum() + 1)
