"""Every Python example in the docs runs as it is written."""

import re
import subprocess
import sys

import pytest

from tests.support.client import Client
from tests.support.daemon import ROOT
from tests.support.peers import LOOPBACK, wait_for

FIRMWARE = "docs/guides/own-firmware.md"  # its example needs a broker, and never ends
EXAMPLES = {
    str(page.relative_to(ROOT)): "\n".join(blocks)
    for page in sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", [page for page in EXAMPLES if page != FIRMWARE])
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(compile(EXAMPLES[page], page, "exec"), {"__name__": "__main__"})


def test_the_firmware_example_publishes_ranges(broker):
    before, after = EXAMPLES[FIRMWARE].split('connect("localhost")')
    program = f"{before}connect({LOOPBACK!r}, {broker.port}){after}"
    with (
        Client(broker, "localizer/lab/ranges/tag2") as client,
        subprocess.Popen([sys.executable, "-c", program]) as node,
    ):
        try:
            wait_for(lambda: client.heard or node.poll() is not None)
        finally:
            node.kill()
    assert b'"range"' in client.heard[0].payload
