"""Builds one visitor's page: the home page, or the lab that the link names."""

import os
import re
import runpy
from collections.abc import Mapping
from contextlib import suppress
from contextvars import ContextVar
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import panel as pn
import segno
from bokeh.document import Document
from bokeh.models import Spacer
from jinja2 import Environment, PackageLoader, StrictUndefined
from panel.io.state import set_curdoc
from param.parameterized import resolve_value
from tornado.httputil import HTTPServerRequest

from sdnlab.bundled import APPS
from sdnlab.devices import choose_device, device_name
from sdnlab.errors import InputError
from sdnlab.lab.base import Lab
from sdnlab.lab.classify.lab import ClassifyLab
from sdnlab.lab.components.style import icon_url, portable, themed
from sdnlab.lab.concurrency import garbage, priority
from sdnlab.lab.flock.lab import FlockLab
from sdnlab.lab.flow.lab import FlowLab
from sdnlab.lab.links import shorten
from sdnlab.lab.manifold.lab import ManifoldLab
from sdnlab.lab.page import Placement
from sdnlab.lab.room import rooms
from sdnlab.lab.room.lab import WallLab
from sdnlab.lab.room.menu import RoomMenu
from sdnlab.lab.server.lessons import LESSONS, expanded, following
from sdnlab.lab.theory.lab import TheoryLab
from sdnlab.lab.train.lab import TrainLab

LABS: dict[str, type[Lab]] = {
    lab.title.lower(): lab
    for lab in (ClassifyLab, FlockLab, FlowLab, ManifoldLab, TrainLab, TheoryLab)
}
L = TypeVar("L", bound=Lab)
# Without it, a socket that reaches another process than its page did gets a CDN's styles.
_DIST_URL = "static/extensions/panel/"

# Panel asks for these though none of `LABS` uses them: 0.7 MB for each student.
_UNUSED = re.compile(r"<script[^>]*(datatabulator|bokeh-gl)[^>]*></script>")
_LONG = 600  # characters, which only strokes exceed. link.js hands over any longer value

_arriving: ContextVar[tuple[Mapping[str, str], Placement]] = ContextVar("arriving")
"""The link and the placement of the lab whose page in `apps/` is being run."""


def token_payload(request: HTTPServerRequest) -> dict[str, Any]:
    """Leave long values out of the session's token, a header that nginx refuses over 8 kB."""
    arguments = request.arguments.items()
    return {"arguments": {k: v for k, v in arguments if len(_text(v)) <= _LONG}}


def lab_page(lab: type[L], **params: object) -> L:
    """Return a lab that has the whole page. It starts from the visitor's link, over `params`."""
    if not ((doc := pn.state.curdoc) and doc.session_context):
        return lab(placement=None, **params)
    link, placement = _arriving.get((_link(doc), Placement()))
    values, notices = _read(lab, link)
    made = lab(placement=placement, **params | values)
    made.page.route, made.page.start = link.get("lab", made.page.route), resolve_value(params)
    menu: Any = placement.before and placement.before.guest
    if menu:
        menu.attach(made)
    elif folder := doc.template_variables.get("folder"):
        menu = RoomMenu(made, link.get("room", ""), partial(_open_lab, folder))
    if isinstance(made, WallLab) and menu:
        made.show_room(menu)
    made.page.fill(notices, following, menu)
    if placement.before:
        garbage.note_left_lab()
    else:
        _set_template(doc, lab, made.theme)
    return made


def frame(doc: Document) -> bool:
    """Give a document a lab's page without the lab. Return False if it is for none of `LABS`."""
    with set_curdoc(doc):
        link, _ = _in_its_room(_link(doc))
    if lab := LABS.get(link.get("lab", "")):
        doc.template_variables.update(labs=LABS)
        _set_template(doc, lab, _read(Lab, link)[0].get("theme", "auto"))
        doc.add_root(Spacer())
    return lab is not None


def _set_template(doc: Document, lab: type[Lab], theme: str) -> None:
    doc.title, doc.template = f"{lab.title} · sdnlab", _templates().get_template("lab.html")
    doc.template_variables.setdefault("labs", {})
    doc.template_variables.update(
        name=lab.title.lower(),
        theme=theme,
        dist_url=_DIST_URL,
        is_shipped=lab in (*LABS.values(), WallLab),
    )


def open_page(doc: Document, folder: Path = APPS) -> None:
    """Run the page in `folder` that the visitor's link names, or else show the home page."""
    priority.hurry()
    link, placement = _in_its_room(_link(doc))
    name = link.get("lab", "")
    doc.template_variables.update(labs=LABS, dist_url=_DIST_URL, folder=folder)
    if _page_of(folder, name):
        _open_lab(folder, link, placement)
        return
    values, notices = _read(Lab, link)
    if name:
        notices.append(f"There is no lab called “{shorten(name)}”. These are the labs.")
    doc.title = "sdnlab · Stochastic Deep Networks"
    doc.template = _templates().get_template("home.html")
    doc.template_variables.update(
        name=name,
        theme=values.get("theme", "auto"),
        notices=notices,
        invitation=_invitation(),
        lessons=LESSONS,
    )


def _page_of(folder: Path, name: str) -> Path | None:
    pages = (path for path in folder.glob("*.py") if path.stem not in ("main", "app_hooks"))
    return next((path for path in pages if path.stem == name), None)


def _open_lab(folder: Path, link: Mapping[str, str], placement: Placement) -> None:
    if not (path := _page_of(folder, link["lab"])):
        raise InputError(f"There is no lab called “{shorten(link['lab'])}”.")
    mark = _arriving.set((link, placement))
    try:
        runpy.run_path(str(path))
    finally:
        _arriving.reset(mark)


def _link(doc: Document) -> dict[str, str]:
    """Return the visitor's link, with what its lesson stands for."""
    return expanded({key: _text(values) for key, values in _arguments(doc).items()})


def _in_its_room(link: dict[str, str]) -> tuple[dict[str, str], Placement]:
    """Return a link with what its room stands for. A room's own link leads to a light page."""
    room = None
    with suppress(InputError):  # the page says why, when it tries to join
        room = rooms.find(rooms.tidied(link.get("room", "")))
    if not link.get("room") or "lab" in link:
        return link, Placement(bool(room) and link.get("light") == "1")
    if not room:
        return link | {"lab": "classify"}, Placement()
    scene = room.scene
    return link | {"lab": scene.lab, **scene.link}, Placement(True, outcomes=scene.outcomes)


def _read(lab: type[Lab], link: Mapping[str, str]) -> tuple[dict[str, Any], list[str]]:
    values, notices = lab.from_link(link)
    if (lesson := link.get("lesson")) is not None and lesson not in LESSONS:
        notices.append(f"There is no lesson called “{shorten(lesson)}”.")
    return values, notices


def _arguments(doc: Document) -> dict[str, list[bytes]]:
    """Return the token's arguments, and all of the request's if it was the one for the page."""
    request = getattr(doc.session_context, "request", None)
    return pn.state.session_args | getattr(request, "query_arguments", {})


def _text(values: list[bytes]) -> str:
    return values[-1].decode(errors="replace")


@cache
def _invitation() -> dict[str, str] | None:
    """Return the address that `sdnlab serve --classroom` announced, and its QR code."""
    if not (link := os.environ.get("SDNLAB_CLASSROOM")):
        return None
    return {
        "link": link,
        "code": segno.make(link, micro=False).svg_data_uri(light="white", border=3),
    }


@cache
def _templates() -> Environment:
    """Everything put into a page is escaped, so that users' text stays text."""
    templates = Environment(
        loader=PackageLoader("sdnlab.lab.server"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["lean"] = lambda scripts: _UNUSED.sub("", scripts)
    css = templates.get_template("page.css").render()
    templates.globals.update(
        device=device_name(choose_device()),
        logo=(APPS / "static/logo.svg").read_text("utf-8"),
        css=themed(":root", ":root[data-theme=dark]")
        + portable(css)
        + f"#theme{{--icon:{icon_url('theme')}}}",
    )
    return templates
