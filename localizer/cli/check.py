"""`localizer check`."""

from itertools import chain

from localizer.cli.console import counted
from localizer.cli.run import Config


def check(config: Config = None) -> None:
    """Validate a site's settings and anchors, and prove that its broker will serve.

    It sends two probes that a daemon ignores, and changes no file, so it is safe beside one.
    """
    from localizer.io.mqtt.topics import Topics
    from localizer.io.settings import load_settings
    from localizer.io.storage.store import check_directory
    from localizer.service.engine import build_engine, load_anchors
    from localizer.service.extensions import build_extensions
    from localizer.service.probe import Probe

    settings = load_settings(config)
    extensions = build_extensions(settings)
    print(f"settings: ok, site {settings.site!r}", flush=True)

    anchors = load_anchors(settings)
    empty = build_engine(settings, anchors).step(0.0)
    found = counted(len(anchors.positions), "anchor") if anchors else "none"
    dim = empty.positions.shape[1]
    view = "plan view" if anchors and anchors.dim > dim else f"{dim}-D"
    print(f"anchors: {found}; {view}, {empty.frame} frame", flush=True)
    for warning in empty.diagnostics.warnings:
        print(f"warning: {warning}", flush=True)

    check_directory(settings.state_dir, settings.site)
    print(f"state: ok, in {settings.state_dir}", flush=True)

    probe = Probe(settings.mqtt, Topics(settings.site))
    subscriptions = [topic for extension in extensions for topic in extension.subscriptions]
    for line in chain(probe.receiving(subscriptions), probe.retaining()):
        print(line, flush=True)
