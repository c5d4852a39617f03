"""What a split must hold for a classifier to be trained or scored on it."""

from collections.abc import Sequence

from gazecast.core.errors import GazecastError, listed
from gazecast.data.labels import Tier
from gazecast.data.recording import SPLITS
from gazecast.data.splits import Split


def learnable_tiers(tiers: list[Tier], split: Split) -> list[Tier]:
    """Those with enough labels. If there is none, the first one's lack is an error."""
    lacks = [_lack(tier, split, SPLITS) or _lack_of_classes(tier) for tier in tiers]
    if all(lacks):
        raise GazecastError(str(lacks[0]))
    return [tier for tier, lack in zip(tiers, lacks, strict=True) if not lack]


def require_segments(tier: Tier, split: Split, roles: Sequence[str]) -> None:
    if lack := _lack(tier, split, roles):
        raise GazecastError(lack)


def require_gaze(split: Split, roles: Sequence[str]) -> None:
    for role in roles:
        if not any(shard.has_gaze for shard in split.shards_in(role)):
            names = listed([shard.name for shard in split.shards_in(role)])
            raise GazecastError(
                f"this arm needs the tracker's gaze, and the {role} split has none that is valid: {names}"
            )


def _lack(tier: Tier, split: Split, roles: Sequence[str]) -> str | None:
    role = next((role for role in roles if not len(tier.segments[role].classes)), None)
    if role is None:
        return None
    of_tier = f" of the tier {tier.name}" if tier.name else ""
    lack = f"the {role} split has no labelled segment{of_tier}. {split.description}"
    coded = {shard.subject for shard in split.store.shards if shard.has_labels}
    if len(coded) == 1 and all(coded):
        lack += f" Only {coded.pop()} is coded: code others, or --set data.split=recording."
    return lack


def _lack_of_classes(tier: Tier) -> str | None:
    if tier.trained < 2:
        return f"the training split has the one class {tier.classes[0]!r}; a classifier needs two"
    return None
