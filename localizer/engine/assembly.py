"""From the site's tables to a network: the resting nodes that can be solved, then the keyframes."""

from dataclasses import dataclass

import numpy as np

from localizer.base.arrays import Bools, Ints
from localizer.engine.site import Site
from localizer.engine.tables import ANCHOR
from localizer.network.frame import select
from localizer.network.graph import Graph, Network, find_keys


@dataclass(frozen=True, kw_only=True, eq=False)
class Assembly:
    """A network whose resting links are yet to be given their ranges, and where its parts came
    from."""

    network: Network
    keys: Ints
    rows: Ints  # of its first nodes, among the site's nodes
    links: Ints  # of its first links, among the site's links
    frames: Ints  # of its other nodes, among the site's keyframes
    owners: Ints  # of their tags, among the site's nodes


def _everything(site: Site, resting: Bools) -> tuple[Network, Ints, Ints]:
    """Return the network of all nodes and keyframes, with its resting links and the keyframes'
    owners."""
    nodes, frames, extra = site.nodes, site.keyframes.nodes, site.keyframes.links
    still, n = site.graph.links_within(resting), len(nodes)
    pairs, shares, owners = site.graph.pairs[still], np.ones(len(still)), np.zeros(0, np.int64)
    if len(extra):
        owners, known = find_keys(nodes["key"], frames["owner"])
        ends, found = find_keys(
            np.r_[nodes["key"], frames["key"]], np.c_[extra["first"], extra["second"]]
        )
        frame = ends[:, 0] - n
        # The other end must still be where it was then.
        stayed = np.r_[
            np.where(resting, nodes["arrived"], np.inf), np.where(known, -np.inf, np.inf)
        ]
        valid = found.all(axis=1) & known[frame] & (stayed[ends[:, 1]] <= frames["t"][frame])
        pairs, extra = np.vstack([pairs, np.sort(ends[valid])]), extra[valid]
        shares = np.r_[shares, site.keyframes.shares(site.model, site.links.jitter)[frame[valid]]]
    given, blank = site.links.rows["given"][still], np.zeros(len(still))
    rows = np.r_[np.arange(n), owners]
    keyframes = np.arange(len(rows)) >= n
    network = Network(
        graph=site.graph
        if len(pairs) == len(still) == len(site.graph.pairs) and len(rows) == n
        else Graph(len(rows), pairs),
        ranges=np.r_[blank, extra["reading"]],
        variances=np.r_[blank, extra["variance"]],
        shares=shares,
        kinds=np.r_[np.zeros(len(still), np.int64), extra["kind"]],
        anchors=np.where(
            (keyframes | nodes["suspect"][rows])[:, None], np.nan, nodes["anchor"][rows, : site.dim]
        ),
        anchor_sigmas=nodes["anchor_sigma"][rows],
        heights=nodes["heights"][rows],
        keyframes=keyframes,
        relative=site.relative,
        stated_sigma=(np.median(given) if len(given) else 0.0) ** 0.5 or np.inf,
        floor=site.floor,
    )
    return network, still, owners


def _in_relative_frame(site: Site, whole: Network, resting: Bools) -> Bools:
    """Choose the largest resting group, if it can have the frame, and the keyframes that hang on
    it.

    With no such group, all keyframes are chosen: they still show how the radios err."""
    nodes, n = site.nodes, len(site.nodes)
    chosen = select(whole.part(~whole.keyframes))
    has_position = (
        ~np.isnan(nodes["position"][:, 0]) & (nodes["status"] != ANCHOR) & ~nodes["gridded"]
    )
    if chosen.any() and not has_position[chosen].any():  # it shares no frame with the one so far
        if (nodes["track"] >= 0).sum() >= chosen.sum():
            chosen[:] = False
        else:
            site.roster.unplace(np.flatnonzero(has_position))
    chosen = np.r_[chosen, np.zeros(whole.n - n, bool)]
    if chosen.any():
        return chosen | (whole.keyframes & (whole.graph.touching(chosen) > whole.dim))
    return whole.graph.cores(np.where(whole.keyframes, whole.dim + 1, whole.n)) >= 0


def assemble(site: Site, resting: Bools) -> Assembly | None:
    """Return the part of the site that can be solved, if there is one."""
    (whole, still, owners), n = _everything(site, resting), len(site.nodes)
    chosen = _in_relative_frame(site, whole, resting) if whole.relative else select(whole)
    if not chosen.any():
        return None
    links, frames = whole.graph.links_within(chosen), np.flatnonzero(chosen[n:])
    return Assembly(
        network=whole.part(chosen, links),
        keys=np.r_[site.nodes["key"], site.keyframes.nodes["key"][: len(owners)]][chosen],
        rows=np.flatnonzero(chosen[:n]),
        links=still[links[links < len(still)]],
        frames=frames,
        owners=owners[frames],
    )
