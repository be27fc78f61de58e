"""The checksum that precedes a snapshot's body, and ties it to an environment's options."""

import hashlib
from collections.abc import Buffer

from envproto.spec import Spec

DIGEST_BYTES = hashlib.sha256().digest_size


def compute_snapshot_digest(spec: Spec, lane_count: int, body: Buffer) -> bytes:
    """Detects mismatches and corruption. It has no key, so lanes still validate a snapshot."""
    changed = [(o.name, o.value) for o in spec.options if o.value != o.default]
    digest = hashlib.sha256(repr((spec.name, lane_count, changed)).encode())
    digest.update(body)
    return digest.digest()
