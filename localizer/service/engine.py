"""The engine that a site's settings describe."""

from concurrent.futures import Executor
from dataclasses import replace

from localizer.base.errors import InputError
from localizer.base.limits import Limits
from localizer.engine.localizer import Localizer
from localizer.extensions.home.keys import hide_keys
from localizer.io.files import Anchors, read_anchors
from localizer.io.settings import Settings


def load_anchors(settings: Settings) -> Anchors | None:
    """Return the anchors under the ids that they have after intake, where keys are hidden."""
    if settings.anchors is None:
        return None
    anchors = read_anchors(settings.anchors)
    return replace(
        anchors,
        positions={hide_keys(node): place for node, place in anchors.positions.items()},
        sigmas={hide_keys(node): sigma for node, sigma in anchors.sigmas.items()},
    )


def build_engine(
    settings: Settings, anchors: Anchors | None, executor: Executor | None = None
) -> Localizer:
    try:
        return Localizer(
            anchors.positions if anchors else None,
            anchor_sigmas=anchors.sigmas if anchors else None,
            dim=settings.dim,
            height=settings.height or settings.floor_span,
            node_heights=[(hide_keys(rule.match), rule.height) for rule in settings.nodes],
            stale_after=settings.stale_after,
            forget_after=settings.forget_after,
            limits=Limits(nodes=settings.limits.nodes, links=settings.limits.links),
            executor=executor,
        )
    except ValueError as error:
        raise InputError(f"{settings.anchors or 'the settings'}: {error}") from None
