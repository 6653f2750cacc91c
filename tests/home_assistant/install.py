"""Install the pinned Home Assistant in the user's cache, unless it is there already.

Run it as `python -m tests.home_assistant.install`. It takes about 1.2 GB.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

VERSION = "2026.2.3"
PYTHON, OLDEST_PATCH = "3.13", 2  # what that release runs on
# What its built-in integrations import. It would otherwise fetch these while it starts.
LIBRARIES = (
    "aiohasupervisor", "av", "cronsim", "fnv-hash-fast", "ha-ffmpeg", "hassil", "isal",
    "home-assistant-frontend", "home-assistant-intents", "mutagen", "numpy", "paho-mqtt", "pillow",
    "psutil-home-assistant", "pymicro-vad", "pyspeex-noise", "pyturbojpeg", "securetar",
    "sqlalchemy",
    "pyotp==2.9.0", "pyqrcode==1.2.1",  # its login module pins these, and has no manifest
)  # fmt: skip

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = CACHE / "localizer-tests" / f"home-assistant-{VERSION}"
HASS = FOLDER / "venv/bin/hass"
STAMP = FOLDER / "installed"  # written last, so that a broken install is begun again


def installed():
    return STAMP.is_file() and STAMP.read_text().split() == list(LIBRARIES) and _runs(HASS, "-h")


def install():
    print(f"Installing Home Assistant {VERSION} into {FOLDER}; this takes a few minutes.")
    shutil.rmtree(FOLDER, ignore_errors=True)
    FOLDER.mkdir(parents=True)
    subprocess.run([_find_python(), "-m", "venv", FOLDER / "venv"], check=True)
    pip = [FOLDER / "venv/bin/pip", "install", "--quiet", "--no-compile"]
    subprocess.run([*pip, f"homeassistant=={VERSION}"], check=True)
    package = FOLDER / f"venv/lib/python{PYTHON}/site-packages/homeassistant"
    subprocess.run([*pip, "-c", package / "package_constraints.txt", *_pinned(package)], check=True)
    STAMP.write_text("\n".join(LIBRARIES))


def _find_python():
    """Return a Python that suits: the one on the PATH, or else a new one from conda-forge."""
    name = f"python{PYTHON}"
    if _runs(name, "-c", f"import sys, ensurepip; sys.exit(sys.version_info[2] < {OLDEST_PATCH})"):
        return name
    if not shutil.which("micromamba"):
        sys.exit(f"Put Python {PYTHON}.{OLDEST_PATCH} or a later {PYTHON}, or micromamba, on PATH.")
    create = ["micromamba", "create", "--yes", "--quiet", "-c", "conda-forge"]
    subprocess.run([*create, "-p", FOLDER / "python", f"python={PYTHON}"], check=True)
    return FOLDER / "python/bin" / name


def _pinned(package):
    """Return the libraries, each with the version that an integration's manifest gives it."""
    pins = {
        re.split("[=<>]", requirement)[0].lower(): requirement
        for manifest in sorted(package.glob("components/*/manifest.json"))
        for requirement in json.loads(manifest.read_bytes()).get("requirements", ())
    }
    return [pins.get(name, name) for name in LIBRARIES]


def _runs(*command):
    found = shutil.which(command[0])
    return bool(found) and subprocess.run(command, capture_output=True).returncode == 0


if __name__ == "__main__" and not installed():
    install()
