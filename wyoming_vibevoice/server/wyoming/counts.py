"""What the Wyoming server tells the metrics about its connections."""

from dataclasses import dataclass, field
from typing import Literal, get_args

Reason = Literal["not-allowed", "idle", "full"]


@dataclass
class ConnectionCounts:
    open: int = 0
    dismissed: dict[Reason, int] = field(default_factory=lambda: dict.fromkeys(get_args(Reason), 0))
