"""What is remembered of deleted traces, in order to find what quotes them."""

from collections.abc import Iterable

import msgspec


class Gap(msgspec.Struct, array_like=True):
    """Where a conversation has lost a turn."""

    conversation: int
    session_tag: int
    start_time: int


class Erased(msgspec.Struct):
    keys: set[int] = set()
    services: set[str] = set()
    gaps: list[Gap] = []

    @staticmethod
    def joined(parts: Iterable["Erased"]) -> "Erased":
        """With only the first gap of each conversation."""
        whole = Erased()
        for part in parts:
            whole.keys |= part.keys
            whole.services |= part.services
            whole.gaps += part.gaps
        latest_first = sorted(whole.gaps, key=lambda gap: -gap.start_time)
        whole.gaps = list({gap.conversation: gap for gap in latest_first}.values())
        return whole
