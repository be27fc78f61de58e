"""Converts what version 0.1.0 stored, when it is read. The files stay as they are.

That version ignored every blank in a gridworld's map. A blank can now be floor, or be rejected as
ambiguous. Its runs are those whose environment had no `legend` option.
"""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from envagents.core.arrays import Checkpoint
from envagents.storage.config import RunConfig
from envcommon.snapshots import DIGEST_BYTES, compute_snapshot_digest
from envproto.spec import Spec

_BLANKS = re.compile("[ \t\u00a0\u202f\ufeff]")


def migrate_config(config: RunConfig, default_names: Collection[str]) -> RunConfig:
    """`default_names` are the environment's options that are not in `config.env_options`."""
    options = config.env_options
    if "map" not in options or not _ignores_blanks(config.env, [*options, *default_names]):
        return config
    return replace(config, env_options={**options, "map": _BLANKS.sub("", options["map"])})


def migrate_spec(spec: Spec) -> Spec:
    """Return `spec` itself if it needs no change."""
    if not _ignores_blanks(spec.name, [option.name for option in spec.options]):
        return spec
    options = tuple(
        option._replace(value=_BLANKS.sub("", option.value)) if option.name == "map" else option
        for option in spec.options
    )
    return spec if options == tuple(spec.options) else replace(spec, options=options)


def migrate_checkpoint(checkpoint: Checkpoint, stored_spec: Spec, lane_count: int) -> Checkpoint:
    """Update a snapshot's checksum, which covers the options, if it is valid for `stored_spec`."""
    if (spec := migrate_spec(stored_spec)) is stored_spec or "snapshot" not in checkpoint:
        return checkpoint
    snapshot = checkpoint["snapshot"].tobytes()
    body = snapshot[DIGEST_BYTES:]
    if not snapshot.startswith(compute_snapshot_digest(stored_spec, lane_count, body)):
        return checkpoint
    snapshot = compute_snapshot_digest(spec, lane_count, body) + body
    return {**checkpoint, "snapshot": np.frombuffer(snapshot, np.uint8)}


def _ignores_blanks(env: str, option_names: Collection[str]) -> bool:
    return env == "gridworld" and "legend" not in option_names
