"""The engine's memory as plain arrays. Users store these, so the names and meanings are fixed.

Links name their ends by key, not by row, so that they can be saved less often than the nodes.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

import numpy as np

from localizer.base.arrays import Array, Bools
from localizer.base.ids import id_key
from localizer.base.limits import MAX_RANGE_M
from localizer.engine.geometry import Geometry
from localizer.engine.keyframes import FIRST_KEY, Keyframe, KeyframeLink, Keyframes
from localizer.engine.site import Site
from localizer.engine.tables import ANCHOR, UNLOCATED
from localizer.model.jitter import learn_jitter
from localizer.model.pathloss import PathLoss
from localizer.model.radio import KINDS, Radio
from localizer.network.graph import find_keys

_NODES = {
    "key": np.int64, "status": np.int8, "placed": np.bool_, "heard": float, "arrived": float,
    "period": np.float32, "airtime": np.float32, "restless": np.float32, "position": float,
    "spare": np.float32, "offset": np.float32, "accuracy": np.float32, "covariance": np.float32,
    "alternative": np.float32,
}  # fmt: skip
_LINKS = {
    "kind": np.int8, "count": np.int16, "value": float, "heard": float, "scatter": np.float32,
    "scatter_count": np.uint8, "given": np.float32,
}  # fmt: skip
# The stored names of the model's fields, where they are not its own.
_MODEL = {name: name for name in Radio.dtype.names or ()} | {
    "length": "reach",
    "wild_width": "breadth",
    "offset_sigma": "node_sigma",
    "prior_sigma": "doubt",
}
Change = Literal["same", "amended", "other"]
# What release 0.1.0 did not store; each is then left as it is in a new site.
_LATER_NODES, _LATER_LINKS = ("roles", "gain"), ("lessons",)
_KEYFRAMES = "links.keyframes", "links.keyframe_links"  # as bulky as the links, so saved with them


def _survey_of(ids: list[str], anchors: Array) -> dict[str, list[float]]:
    return dict(zip(map(id_key, ids), anchors.tolist(), strict=True))


def compare(geometry: Geometry, dim: int, ids: list[str], anchors: Array) -> Change:
    """Say how a site's survey differs from an earlier one. It is amended if most anchors stayed."""
    new, old = _survey_of(geometry.anchor_ids, geometry.anchors), _survey_of(ids, anchors)
    if dim != geometry.dim:
        return "other"
    stayed = sum(new.get(key) == place for key, place in old.items())
    return "same" if new == old else "amended" if stayed > max(len(old) / 2, 1) else "other"


def _pack(ids: list[str]) -> Array:
    return np.frombuffer("\n".join(ids).encode(), np.uint8)


def _unpack(packed: Array) -> list[str]:
    return packed.tobytes().decode().split("\n") if len(packed) else []


def _keyframe_columns(keyframes: Keyframes) -> dict[str, Array]:
    tables: dict[str, Array] = dict(
        zip(_KEYFRAMES, (keyframes.nodes, keyframes.links), strict=True)
    )
    return {
        f"{k}.{name}": table[name]
        for k, table in tables.items()
        for name in table.dtype.names or ()
    }


def take(site: Site, departed: Bools, t: float) -> dict[str, Array]:
    """`departed` marks the nodes that are on the move, whose links say nothing that will last."""
    nodes, geometry, pairs = site.nodes, site.roster.geometry, site.graph.pairs
    lasting = np.flatnonzero(~(departed[pairs[:, 0]] | departed[pairs[:, 1]]))
    arrays = {
        "t": np.array(t),
        "dim": np.array(site.dim),
        "next_key": np.array(site.roster.next_key),
        "anchors.ids": _pack(geometry.anchor_ids),
        "anchors.positions": geometry.anchors.copy(),
        "origin": site.roster.origin.copy(),
        "jitter": site.links.histogram.copy(),
        "nodes.ids": _pack(site.roster.names),
        "links.keys": nodes["key"][pairs[lasting]],
    }
    arrays |= {f"model.{stored}": site.model[name].copy() for name, stored in _MODEL.items()}
    arrays |= {name: column.copy() for name, column in _keyframe_columns(site.keyframes).items()}
    arrays |= {f"nodes.{name}": nodes[name].astype(kind) for name, kind in _NODES.items()}
    arrays["nodes.arrived"][departed] = t
    arrays |= {f"nodes.{name}": nodes[name].copy() for name in _LATER_NODES}
    if nodes["gridded"].any():
        arrays |= {f"links.{name}": site.links.rows[name][lasting] for name in _LATER_LINKS}
        arrays["path_loss"] = np.r_[
            site.path_loss.terms, site.path_loss.sigma, site.path_loss.scatter.ravel()
        ]
    for name, kind in _LINKS.items():
        arrays[f"links.{name}"] = site.links.rows[name][lasting].astype(kind)
    return arrays


def _require(condition: Array | np.bool_ | bool, problem: str) -> None:
    if not np.all(condition):
        raise ValueError(problem)


def _fill(records: Array, name: str, saved: Array) -> None:
    _require(saved.shape == records[name].shape, f"{name} has the shape {saved.shape}")
    records[name] = saved


def _fill_later(
    records: Array, table: str, names: Sequence[str], arrays: Mapping[str, Array]
) -> None:
    for name in names:
        if f"{table}.{name}" in arrays:
            _fill(records, name, arrays[f"{table}.{name}"])
            _require(np.isfinite(records[name]), f"a bad {name}")


def _load_nodes(site: Site, arrays: Mapping[str, Array]) -> None:
    roster, geometry = site.roster, site.roster.geometry
    roster.keep(np.zeros(len(site.nodes), bool))
    names = _unpack(arrays["nodes.ids"])
    _require(roster.rows_of(names, beyond_limit=True) == np.arange(len(names)), "bad ids")
    nodes = site.nodes
    for name in _NODES:
        _fill(nodes, name, arrays[f"nodes.{name}"])
    _fill_later(nodes, "nodes", _LATER_NODES, arrays)
    roster.next_key = int(arrays["next_key"])
    _require(np.diff(np.r_[-1, nodes["key"], roster.next_key]) > 0, "keys out of order")
    _require((nodes["status"] >= ANCHOR) & (nodes["status"] <= UNLOCATED), "an unknown status")
    _require(np.isfinite(nodes["position"][nodes["status"] != UNLOCATED]), "a bad position")
    _require(np.isfinite(nodes["offset"]) & np.isfinite(nodes["spare"]).all(axis=1), "a bad factor")
    for name in ("position", "alternative"):
        nodes[name] += arrays["origin"] - roster.origin
    roster.set_geometry(geometry)


def _load_links(site: Site, arrays: Mapping[str, Array]) -> None:
    keys, nodes, table = arrays["links.keys"], site.nodes, site.links.table
    if not len(keys) or not len(nodes):
        return
    table.resize(len(keys))
    links = table.rows
    for name in _LINKS:
        _fill(links, name, arrays[f"links.{name}"])
    _fill_later(links, "links", _LATER_LINKS, arrays)
    _require(keys[:, 0] < keys[:, 1], "a link with its ends out of order")
    _require(len(np.unique(keys[:, 0] * site.roster.next_key + keys[:, 1])) == len(keys), "twins")
    _require((links["kind"] >= 0) & (links["kind"] < len(KINDS)), "an unknown kind of link")
    _require((np.abs(links["value"]) <= MAX_RANGE_M) & (links["count"] > 0), "a bad link")
    _require(np.isfinite(links["scatter"] + links["given"] + links["heard"]), "a bad link")
    rows, found = find_keys(nodes["key"], keys)
    links["low"], links["high"] = rows.T
    current = found & (nodes["arrived"][rows] <= links["heard"][:, None])
    site.links.keep(current[:, 0] & current[:, 1])


def _load_keyframes(site: Site, arrays: Mapping[str, Array]) -> None:
    nodes = Keyframe.zeros(len(arrays[f"{_KEYFRAMES[0]}.key"]))
    links = KeyframeLink.zeros(len(arrays[f"{_KEYFRAMES[1]}.first"]))
    for name, column in _keyframe_columns(Keyframes(nodes, links)).items():
        _require(
            arrays[name].shape == column.shape and np.isfinite(arrays[name]).all(), f"bad {name}"
        )
        column[:] = arrays[name]
    _require(np.diff(np.r_[FIRST_KEY - 1, nodes["key"]]) > 0, "keyframes out of order")
    _require(
        np.isin(links["first"], nodes["key"]) & np.isin(links["kind"], range(len(KINDS))),
        "a bad keyframe",
    )
    nodes["position"] += arrays["origin"] - site.roster.origin
    site.keyframes, site.next_keyframe = (
        Keyframes(nodes, links),
        int(nodes["key"].max(initial=FIRST_KEY)) + 1,
    )


def _load_model(site: Site, arrays: Mapping[str, Array]) -> None:
    if "path_loss" in arrays:
        saved = arrays["path_loss"].astype(float)
        _require(
            saved.shape == (21,) and np.isfinite(saved).all() and saved[4] > 0, "a bad path loss"
        )
        site.path_loss = PathLoss(saved[:4], saved[4], saved[5:].reshape(4, 4))
    if "model.prior_mean" not in arrays:
        # Release 0.1.0 kept no keyframes, but the information that tags had given of the
        # calibration.
        taught = arrays["model.evidence"][:, :1, 0] > 0
        arrays = {**arrays, "model.prior_mean": arrays["model.calibration"] * taught}
    for name, stored in _MODEL.items():
        _fill(site.model, name, arrays[f"model.{stored}"])
        _require(np.isfinite(site.model[name]), "a bad error model")


def load(site: Site, arrays: Mapping[str, Array]) -> tuple[float, Change]:
    """Fill an empty site. Return the snapshot's time, and how the anchors have changed since."""
    geometry = site.roster.geometry
    try:
        _load_nodes(site, arrays)
        if "links.keys" in arrays:
            _load_links(site, arrays)
        if f"{_KEYFRAMES[0]}.key" in arrays:
            _load_keyframes(site, arrays)
        _load_model(site, arrays)
        site.links.histogram[:] = arrays["jitter"]
        learn_jitter(site.links.histogram, site.links.jitter)
        survey = int(arrays["dim"]), _unpack(arrays["anchors.ids"]), arrays["anchors.positions"]
        _require(np.isfinite(arrays["t"]), "a bad time")
        return float(arrays["t"]), compare(geometry, *survey)
    except (KeyError, IndexError, TypeError, ValueError) as error:
        raise ValueError(f"the snapshot is malformed: {error}") from error
