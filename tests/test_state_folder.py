import os

import pytest

from sdnlab.state import state_folder


@pytest.mark.skipif(os.name == "nt", reason="Windows has no file modes")
def test_the_state_folder_is_the_users_alone(tmp_path):
    folder = state_folder("rooms")
    assert (folder, folder.stat().st_mode & 0o777) == (tmp_path / "state/rooms", 0o700)
