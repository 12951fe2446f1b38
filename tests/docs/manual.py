"""Reads the manual's code blocks, and runs them as a user would."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, languages="python|sh"):
    """Return each block's language and code. What needs more than a folder is `console`."""
    return re.findall(rf"^```({languages})\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def run(*command, folder, **variables):
    """Return what a command prints, which must succeed with no Python warning."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path} | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "Warning: " not in done.stderr, done.stderr
    return done.stdout
