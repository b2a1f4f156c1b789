"""What a user must hear of before trusting a figure."""

from typing import Literal

from pydantic import BaseModel, ConfigDict

type Severity = Literal["note", "warning", "serious"]
"""A note changes no figure by much, a warning makes some less exact, and if it is serious some are wrong."""


class Finding(BaseModel):
    model_config = ConfigDict(frozen=True)

    code: str
    severity: Severity = "warning"
    message: str
    """What was seen, what that does to the figures, and what to do."""
