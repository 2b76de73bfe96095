"""The page: its tables are HTML, and its charts HoloViews, with Bokeh's scripts inside the file."""

import csv
from pathlib import Path

import holoviews as hv
from bokeh.document import Document
from bokeh.embed import components
from bokeh.embed.bundle import bundle_for_objs_and_resources
from bokeh.resources import Resources
from jinja2 import Environment, PackageLoader

from sdnlab.io.writing import replace_file
from sdnlab.models.checkpoint import kind_of
from sdnlab.report import charts, examples
from sdnlab.report.examples import ReportedModel
from sdnlab.training.formatting import comparison_table, describe_split
from sdnlab.training.run import METRICS, PAGE
from sdnlab.training.supervised import SupervisedTask
from sdnlab.training.task import Scores

_MATRIX = 40  # classes


def write_page(task: SupervisedTask, report: Scores, run: Path) -> None:
    """Write the report of a finished task, which must have held-out clouds, into its run."""
    held_out, model = task.held_out(), task.model.cpu().eval()
    assert held_out is not None and isinstance(model, ReportedModel)
    rows = list(csv.DictReader((run / METRICS).read_text().splitlines()))
    hv.renderer("bokeh")
    found = examples.choose_examples(model, held_out)
    pictures = {
        "answers": charts.prediction_charts(model, held_out),
        "embedding": [charts.embedding_chart(model, held_out.clouds)],
        "atoms": [charts.example_chart(example) for example in found],
        "curves": charts.training_curves(rows),
    }
    figures = [hv.render(picture) for part in pictures.values() for picture in part]
    with (document := Document()).models.freeze():  # or each figure would list all the others again
        for figure in figures:
            document.add_root(figure)
    script, places = components(figures)
    divs = iter(places)
    bundle = bundle_for_objs_and_resources(None, Resources("inline", components=["bokeh"]))
    templates = Environment(loader=PackageLoader("sdnlab.report", "."), autoescape=True)
    page = templates.get_template("page.html").render(
        name=run.resolve().name,
        kind=kind_of(type(model)),
        report=report,
        scope=describe_split(report),
        scores=comparison_table(report),
        matrix=report.get("confusion") if len(report.get("classes", ())) <= _MATRIX else None,
        columns=getattr(model, "columns", ()),
        targets=getattr(model, "targets", ()),
        examples=found,
        charts={name: [next(divs) for _ in part] for name, part in pictures.items()},
        libraries=[text for text in bundle.js_raw if "/* BEGIN panel" not in text[:40]],
        script=script,
    )
    replace_file(run / PAGE, page.encode(errors="replace"))
