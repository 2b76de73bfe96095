"""The folder for what the labs keep from one start of the server to the next."""

import os
from pathlib import Path


def state_folder(name: str) -> Path:
    """Create and return a subfolder of `$SDNLAB_STATE`, or of `sdnlab` in the user's state folder.

    Only the user can enter it.
    """
    from platformdirs import user_state_path

    folder = Path(os.environ.get("SDNLAB_STATE") or user_state_path("sdnlab", False)) / name
    folder.mkdir(0o700, parents=True, exist_ok=True)
    return folder
