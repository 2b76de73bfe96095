"""Where `apps/` and `assets/` are: inside the package in a wheel, beside it in a checkout."""

from pathlib import Path

VERSION = "0.1.0"
"""The version is here, and not only in the metadata, which a checkout may lack."""

_PACKAGE = Path(__file__).resolve().parent
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

APPS = _ROOT / "apps"
ASSETS = _ROOT / "assets"
