"""What the projector shows, for a class to join."""

import os
from functools import lru_cache
from urllib.parse import urlsplit

import segno
from markupsafe import Markup

_OWN = ("localhost", "127.0.0.1", "::1")
_ALONE = Markup(
    "Phones cannot reach this address. For a class, start with<br>sdnlab serve --classroom"
)
_FORM = Markup(
    '<div class="invitation"><img src="{}" alt="QR code of the room’s address">'
    '<p class="code" aria-label="Room code">{}</p>'
    '<p class="muted">Scan it, or type the code at<br><b>{}</b></p><p class="warning">{}</p></div>'
)


@lru_cache(64)
def invitation(code: str, page: str) -> Markup:
    """Return a room's code and QR code. If `page` is on localhost, the classroom's is given."""
    if urlsplit(page).hostname in _OWN:
        page = os.environ.get("SDNLAB_CLASSROOM", page)
    picture = segno.make(f"{page}?room={code}", micro=False).svg_data_uri(light="white", border=3)
    short = page.removeprefix("http://").removesuffix("/apps")
    return _FORM.format(picture, code, short, _ALONE if urlsplit(page).hostname in _OWN else "")
