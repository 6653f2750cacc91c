"""The engine that a site's settings describe."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import TYPE_CHECKING, TypedDict

from localizer.base.errors import InputError
from localizer.base.limits import Limits
from localizer.engine.localizer import Localizer
from localizer.extensions.home.keys import hide_keys
from localizer.extensions.silence import StaleAfter
from localizer.io.files import Anchors, read_anchors
from localizer.tracking.building import Plan

if TYPE_CHECKING:  # `solve` with no settings file does without pydantic, and starts sooner
    from localizer.io.settings import Settings


class SiteArguments(TypedDict):
    """What `locate` and `Localizer` both take. `dim` is 2 with 3-D anchors in a plan view."""

    anchors: Mapping[str, Sequence[float]] | None
    anchor_sigmas: Mapping[str, float] | None
    dim: int
    height: tuple[float, float] | None
    node_heights: Sequence[tuple[str, tuple[float, float]]]
    plan: Plan | None


def load_anchors(settings: "Settings") -> Anchors | None:
    """Return the anchors under the ids that they have after intake, where keys are hidden."""
    if settings.anchors is None:
        return None
    anchors = read_anchors(settings.anchors)
    return replace(
        anchors,
        positions={hide_keys(node): place for node, place in anchors.positions.items()},
        sigmas={hide_keys(node): sigma for node, sigma in anchors.sigmas.items()},
    )


def site_arguments(
    anchors: Anchors | None,
    dim: int | None,
    height: tuple[float, float] | None,
    node_heights: Sequence[tuple[str, tuple[float, float]]] = (),
    plan: Plan | None = None,
) -> SiteArguments:
    return SiteArguments(
        anchors=anchors.positions if anchors else None,
        anchor_sigmas=anchors.sigmas if anchors else None,
        dim=dim or (anchors.dim if anchors else 2),
        height=height,
        node_heights=node_heights,
        plan=plan,
    )


def arguments_of(settings: "Settings", anchors: Anchors | None) -> SiteArguments:
    from localizer.extensions.places.outlines import plan_of

    plan = plan_of(settings.zones, settings.floors)
    rules = [(hide_keys(rule.match), rule.height) for rule in settings.nodes if rule.height]
    return site_arguments(
        anchors, settings.dim, settings.height or settings.floor_span, rules, plan
    )


def build_engine(
    settings: "Settings", anchors: Anchors | None, executor: Executor | None = None
) -> Localizer:
    try:
        return Localizer(
            **arguments_of(settings, anchors),
            stale_after=settings.stale_after,
            node_stale_after=StaleAfter(settings).rules,
            forget_after=settings.forget_after,
            limits=Limits(nodes=settings.limits.nodes, links=settings.limits.links),
            executor=executor,
        )
    except ValueError as error:
        raise InputError(f"{settings.anchors or 'the settings'}: {error}") from None
