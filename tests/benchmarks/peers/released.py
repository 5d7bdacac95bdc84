"""Time a design by whichever oedflow is installed, after a quick one that compiles what it needs.

Usage: python released.py TASK.json, with the case's name and both configs.
"""

import json
import sys
import time
from pathlib import Path

from oedflow import api

name, quick, config = json.loads(Path(sys.argv[1]).read_text())
api.design(quick, name)
began = time.perf_counter()
design = api.design(config, name).design
print(json.dumps({"seconds": time.perf_counter() - began, "design": design.to_numpy().tolist()}))
