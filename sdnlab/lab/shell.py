"""Builds one visitor's page: the home page, or the lab that the link names."""

from functools import cache

import panel as pn
from bokeh.document import Document
from jinja2 import Environment, PackageLoader, StrictUndefined

from sdnlab.lab.base import Lab
from sdnlab.lab.channel import Channel
from sdnlab.lab.classify import ClassifyLab
from sdnlab.lab.flock import FlockLab
from sdnlab.lab.settings import Settings, shorten

LABS: dict[str, type[Lab]] = {"classify": ClassifyLab, "flock": FlockLab}

pn.config.browser_info = False


def open_page(doc: Document) -> None:
    arguments = pn.state.session_args
    link = {key: values[-1].decode(errors="replace") for key, values in arguments.items()}
    name = link.get("lab", "")
    if name in LABS:
        lab = LABS[name]()
        doc.title = f"{lab.title} · sdnlab"
        page = {"lab": lab, "name": name, **lab.open(link)}
        Channel(lab.handle).server_doc(doc, location=False).roots[-1].name = "channel"
    else:
        doc.title = "sdnlab · Stochastic Deep Networks"
        state, notices = Settings.from_link(link)
        if name:
            notices.append(f"There is no lab called “{shorten(name)}”. These are the labs.")
        page = {"lab": None, "name": "home", "state": state, "notices": notices}
    doc.template = _templates().get_template(f"{page['name']}.html")
    doc.template_variables.update(page, labs=LABS)


@cache
def _templates() -> Environment:
    """Everything put into a page is escaped, so that users' text stays text."""
    return Environment(
        loader=PackageLoader("sdnlab.lab"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
