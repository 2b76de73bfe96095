"""The manual's examples run, its links lead somewhere, and it names the whole public surface."""

import re
import shlex
from importlib import import_module

import pytest
import torch

import sdnlab
from sdnlab.cli import _parser
from sdnlab.lab.links import written
from sdnlab.lab.server.lessons import LESSONS
from sdnlab.lab.server.pages import LABS
from sdnlab.lab.settings import PythonOnly
from tests.browser import ROOT
from tests.io import samples

PAGES = {path: path.read_text("utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
MANUAL = "\n".join(PAGES.values())
EXAMPLES = {
    f"{path.name} {number}": code
    for path, text in PAGES.items()
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", text, re.S), 1)
}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sdnlab.write("scan.ply", sdnlab.Measure(torch.randn(9, 3)))
    (tmp_path / "chair.off").write_bytes(samples.off())
    (tmp_path / "blood.fcs").write_bytes(samples.fcs(["CD3", "CD4"], [[1, 2], [3, 4]]))
    exec(EXAMPLES[name], {"sdnlab": sdnlab})


def test_every_command_in_it_parses():
    lines = re.findall(
        r"^sdnlab (.*?) *(?:#.*)?$", "\n".join(re.findall(r"```sh\n(.*?)```", MANUAL, re.S)), re.M
    )
    assert len(lines) > 15
    for line in lines:
        _parser().parse_args(shlex.split(line))


@pytest.mark.parametrize(
    "module", ["", ".nn", ".dynamics", ".io", ".data", ".training", ".estimators", ".lab"]
)
def test_every_public_name_is_documented(module):
    code = " ".join(re.findall(r"`([^`\n]+)`", MANUAL))
    names = import_module(f"sdnlab{module}").__all__
    assert [name for name in names if not re.search(rf"\b{name}\b", code)] == []


def test_every_flag_is_documented():
    commands = next(action.choices for action in _parser()._actions if action.choices)
    flags = set(
        re.findall(r"(?<!\w)--[a-z][a-z-]*", " ".join(c.format_usage() for c in commands.values()))
    )
    assert {flag for flag in flags if not re.search(rf"{flag}\b", MANUAL)} == set()


@pytest.mark.parametrize("name", LABS)
def test_the_links_page_gives_each_parameter_its_range_and_default_and_has_no_other(name):
    tables, lab = PAGES[ROOT / "docs/links.md"].split("\n\n"), LABS[name]
    common, own = (
        {
            field: line.split("|")[2].replace("−", "-")
            for line in table.splitlines()[2:]
            for field in re.findall(r"`(\w+)`", line.split("|")[1])
        }
        for table in tables
        if table.startswith(("| Every", f"| `{name}`"))
    )
    fields = {
        "show" if key == "controls" else key: field
        for key, field in lab.fields().items()
        if not isinstance(field, PythonOnly) and key not in lab.unlinked
    }
    assert set(own) <= set(fields)
    for key, field in fields.items():
        row = re.sub(r"(?<=\d),(?=\d)", "", (common | own)[key.removesuffix("_b")])
        brackets = re.findall(r"[\w.-]+", " ".join(re.findall(r"\((.*?)\)", row)))
        for value in getattr(field, "objects", ()):
            assert f"`{written(value)}`" in row, key
        if bounds := getattr(field, "bounds", None):
            assert set(bounds) <= set(map(float, re.findall(r"-?\d+\.?\d*", row))), key
        if (
            bounds or hasattr(field, "objects") or isinstance(field.default, bool)
        ) and field.default is not None:
            assert written(field.default) in brackets, key


def test_every_lesson_is_listed():
    assert re.findall(r"^\| `(\w+)` \| [A-Z]", PAGES[ROOT / "docs/teaching.md"], re.M) == [*LESSONS]


def test_its_links_lead_somewhere():
    changelog = ROOT / "CHANGELOG.md"
    for page, text in {**PAGES, changelog: changelog.read_text("utf-8")}.items():
        for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            path = (page.parent / target).resolve() if target else page
            assert path.exists(), (page.name, target)
            titles = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.M)
            assert not anchor or anchor in [t.lower().replace(" ", "-") for t in titles], anchor
