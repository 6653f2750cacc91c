"""The kernel cache, in processes of their own and on copies of the source."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support.daemon import ROOT

CALLEE = "from tiny.base.jit import kernel\n@kernel\ndef pick(values): return values[{}]\n"
CALLER = """\
import numpy as np
from tiny.base.jit import kernel
from tiny.callee import pick
@kernel
def twice(values): return 2 * pick(values)
print(twice(np.arange(9)[:5]), "loaded" if twice.stats.cache_hits else "compiled")
"""


@pytest.fixture
def python(tmp_path):
    """Run Python beside a package of two kernels that has our `jit` module as its own."""
    (tmp_path / "tiny/base").mkdir(parents=True)
    shutil.copy(ROOT / "localizer/base/jit.py", tmp_path / "tiny/base")
    (tmp_path / "tiny/callee.py").write_text(CALLEE.format(1))
    (tmp_path / "tiny/caller.py").write_text(CALLER)
    ours = ("NUMBA_", "PYTHONPATH", "LOCALIZER_")
    environ = {name: text for name, text in os.environ.items() if not name.startswith(ours)}

    def run(line, **more):
        command = [sys.executable, "-B", "-m", *line.split()]
        return subprocess.run(
            command, cwd=tmp_path, env=environ | more, capture_output=True, text=True
        )

    return run


def forbid_caches(folder):
    """Put a file wherever a cache folder could go. Permissions would not stop root."""
    for each in [folder, *filter(os.path.isdir, folder.rglob("*"))]:
        (each / "__pycache__").touch()
    return dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(folder / "__pycache__"))


def test_a_cached_kernel_changes_with_a_callee_in_another_file(python, tmp_path):
    assert python("tiny.caller").stdout == "2 compiled\n"
    assert python("tiny.caller").stdout == "2 loaded\n"
    (tmp_path / "tiny/callee.py").write_text(CALLEE.format(7))
    assert python("tiny.caller").stdout == "14 compiled\n"
    # That index is past the end, and a run that checks bounds must not load the unchecked kernel.
    assert "IndexError" in python("tiny.caller", NUMBA_BOUNDSCHECK="1").stderr


def test_with_no_writable_cache_kernels_run_and_that_is_said_once(python, tmp_path):
    done = python("tiny.caller", **forbid_caches(tmp_path))
    assert done.stdout == "2 compiled\n"
    assert done.stderr.count("Set NUMBA_CACHE_DIR") == 1


def test_the_command_line_says_so_too(python, tmp_path):
    skip = shutil.ignore_patterns("__pycache__", "static")
    shutil.copytree(ROOT / "localizer", tmp_path / "localizer", ignore=skip)
    # With no log to read it stops after loading the engine, and before the long compile.
    said = python("localizer solve absent.csv", **forbid_caches(tmp_path)).stderr.splitlines()
    assert len(said) == 2
    assert "Set NUMBA_CACHE_DIR" in said[0] and "absent.csv: cannot be read" in said[1]
