"""Print pip constraints that hold each dependency at the lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
for requirement in project["dependencies"] + extras["demo"] + extras["plot"] + extras["serial"]:
    if not (bound := re.match(r"([\w.-]+)>=([^,;]+)", requirement)):
        raise SystemExit(f"{requirement} has no lower bound. Give it one in pyproject.toml.")
    print(f"{bound[1]}=={bound[2]}")
