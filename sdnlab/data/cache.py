"""The folder for downloads and sampled meshes."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """A subfolder of `$SDNLAB_CACHE`, or else of `sdnlab` in the user's cache folder."""
    user = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    folder = Path(os.environ.get("SDNLAB_CACHE") or user / "sdnlab") / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
