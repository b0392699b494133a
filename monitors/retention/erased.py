"""What is remembered of deleted traces, in order to find what quotes them."""

from collections.abc import Iterable

import msgspec

from tracegrade.store.bulk import grouped


class Gap(msgspec.Struct, array_like=True):
    """Where a conversation has lost a turn."""

    conversation: int
    session_tag: int
    start_time: int
    erased_at: int


class Erased(msgspec.Struct):
    keys: set[int] = set()
    services: set[str] = set()
    gaps: list[Gap] = []

    @staticmethod
    def joined(parts: Iterable["Erased"]) -> "Erased":
        """With one gap for each conversation, which covers all of its own."""
        whole = Erased()
        for part in parts:
            whole.keys |= part.keys
            whole.services |= part.services
            whole.gaps += part.gaps
        whole.gaps = [
            Gap(conversation, own[0].session_tag, min(g.start_time for g in own), max(g.erased_at for g in own))
            for conversation, own in grouped(whole.gaps, lambda gap: gap.conversation).items()
        ]
        return whole
