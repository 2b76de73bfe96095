"""Builds one visitor's page: the home page, or the lab that the link names."""

import math
import os
import re
from functools import cache
from typing import Any

import panel as pn
import segno
from bokeh.document import Document
from jinja2 import Environment, PackageLoader, StrictUndefined

from sdnlab.bundled import APPS
from sdnlab.lab.base import Lab
from sdnlab.lab.channel import Channel
from sdnlab.lab.classify import ClassifyLab
from sdnlab.lab.flock import FlockLab
from sdnlab.lab.flow import FlowLab
from sdnlab.lab.lessons import LESSONS, expanded, key_of
from sdnlab.lab.manifold import ManifoldLab
from sdnlab.lab.settings import Settings, shorten
from sdnlab.lab.theory import TheoryLab
from sdnlab.lab.train import TrainLab

LABS: dict[str, type[Lab]] = {
    "classify": ClassifyLab,
    "flock": FlockLab,
    "flow": FlowLab,
    "manifold": ManifoldLab,
    "train": TrainLab,
    "theory": TheoryLab,
}

# Panel asks for these though no page uses them: 0.7 MB for each student.
_UNUSED = re.compile(r"<script[^>]*(datatabulator|bokeh-gl)[^>]*></script>")

pn.config.browser_info = False


def open_page(doc: Document) -> None:
    arguments = pn.state.session_args
    link = {key: values[-1].decode(errors="replace") for key, values in arguments.items()}
    link = expanded(link)
    name = link.get("lab", "")
    if name in LABS:
        lab = LABS[name]()
        doc.title = f"{lab.title} · sdnlab"
        page: dict[str, Any] = (
            {"name": "line"} if "line" in link else {"lab": lab, "name": name, **lab.open(link)}
        )
        Channel(lab.handle).server_doc(doc, location=False).roots[-1].name = "channel"
    else:
        doc.title = "sdnlab · Stochastic Deep Networks"
        state, notices = Settings.from_link(link)
        if name:
            notices.append(f"There is no lab called “{shorten(name)}”. These are the labs.")
        page = {"lab": None, "name": "home", "state": state, "notices": notices}
        page["invitation"] = _invitation()
    doc.template = _templates().get_template(f"{page['name']}.html")
    doc.template_variables.update(
        page, labs=LABS, lessons=LESSONS, lesson=key_of(link.get("question"))
    )


@cache
def _invitation() -> dict[str, str] | None:
    """The address that `sdnlab serve --classroom` announced, and its QR code."""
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
        loader=PackageLoader("sdnlab.lab"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["lean"] = lambda scripts: _UNUSED.sub("", scripts)
    templates.globals.update(log10=math.log10, logo=(APPS / "static/logo.svg").read_text())
    return templates
