"""The folder for downloads and sampled meshes."""

import os
from pathlib import Path


def cache_folder(name: str) -> Path:
    """Create and return a subfolder of `$SDNLAB_CACHE`, or of `sdnlab` in the user's cache."""
    from platformdirs import user_cache_path

    folder = Path(os.environ.get("SDNLAB_CACHE") or user_cache_path("sdnlab", False)) / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder
