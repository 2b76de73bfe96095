"""Tables of labels, and the names of classes, as people make them."""

import gzip
import zipfile

import pandas as pd
import pytest

from sdnlab import InputError
from sdnlab.data import open_dataset
from sdnlab.data.folders import Reader, on_disk
from sdnlab.data.labelling import Labelling
from sdnlab.data.listing import lists_files
from sdnlab.data.sources import dataset_in
from tests.io.samples import lines, xlsx, zipped

CLOUDS = {f"s{k}.csv": f"x,y\n{k},0\n{k},1\n" for k in range(6)}
ROWS = [[name, "ab"[k % 2]] for k, name in enumerate(CLOUDS)]
CLEAN = "file,label\n" + lines(ROWS, ",")


def labels(content, name="a.zip"):
    """Each cloud's class, in the order of their x, and the warnings."""
    warnings = []
    data = dataset_in(content, name, Labelling(), Reader(warn=warnings.append))
    clouds = data.split("all")
    order = sorted(range(len(clouds)), key=lambda k: clouds[k].points[0, 0])
    return [data.classes[clouds.labels[k]] for k in order], warnings


TABLES = {
    "a title.csv": "Study of 2024\n\n" + CLEAN,
    "a title in several cells.csv": "Study,,north\nlabel,by eye\n" + CLEAN,
    "semicolons under a title with commas.csv": "Study, north, 2024\n" + CLEAN.replace(",", ";"),
    "tabs.tsv": CLEAN.replace(",", "\t").encode("utf-16"),
    "gaps.csv": "sep=,\n# mine\n" + CLEAN.replace("\n", ",,\r\n,,\r\n"),
    "numbers beside.csv": "age,file,label\n" + lines(ROWS, ",", before="30,"),
    "units.csv": "file,label,age\n,,years\n" + lines(ROWS, ",", after=",30"),
    "compressed.csv.gz": gzip.compress(CLEAN.encode()),
    "workbook.xlsx": xlsx(
        Notes=[["age", 1]] * 20, Labels=[["Study"], [], ["file", "label"], *ROWS]
    ),
}


@pytest.mark.parametrize("name", TABLES)
def test_each_spelling_of_a_table_gives_the_same_labels(name):
    assert labels(zipped(CLOUDS | {f"labels {name}": TABLES[name]})) == ([*"ababab"], [])


def test_compressed_files_go_by_their_bare_names():
    files = {f"{name}.gz": gzip.compress(text.encode()) for name, text in CLOUDS.items()}
    assert labels(zipped(files | {"labels.csv": CLEAN.replace(".csv", "")})) == ([*"ababab"], [])


@pytest.mark.parametrize("names", [("01", "1"), ("témoin", "患者"), ("mean", "None")])
def test_labels_are_kept_as_written(names):
    table = "file,label\n" + lines(([name, names[k % 2]] for k, name in enumerate(CLOUDS)), ",")
    assert labels(zipped(CLOUDS | {"labels.csv": table})) == ([*names] * 3, [])


@pytest.mark.parametrize("layout", ["folders", "table", "long table"])
def test_labels_that_differ_in_case_or_spaces_are_one_class(layout):
    typed = dict(zip(CLOUDS, ["T cell", "B", "tcell", "B", "T cell", "b"], strict=True))
    content, name = (
        zipped({f"{typed[name]}/{name}": text for name, text in CLOUDS.items()}),
        "a.zip",
    )
    if layout == "table":
        content = zipped(CLOUDS | {"labels.csv": "file,label\n" + lines(typed.items(), ",")})
    if layout == "long table":
        rows = [[k, typed[f"s{k}.csv"], k + y, y] for k in range(6) for y in range(3)]
        content, name = ("sample,label,x,y\n" + lines(rows, ",")).encode(), "a.csv"
    found, warnings = labels(content, name)
    assert found == ["T cell", "B"] * 3
    assert sorted(w.split(" for ")[0] for w in warnings) == [
        "took 'B', 'b'",
        "took 'T cell', 'tcell'",
    ]


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (("te\u0301moin", "患者"), "utf-8"),
        (("größer", "kleiner"), "utf-8"),
        (("контроль", "опыт"), "utf-8"),
        (("IFNγ", "TNFα"), "utf-8"),
        (("témoin", "größer"), "cp437"),
    ],
)
def test_names_in_an_archive_that_does_not_flag_its_encoding(names, encoding, monkeypatch):
    monkeypatch.setattr(
        zipfile.ZipInfo,
        "_encodeFilenameFlags",
        lambda i: (i.filename.encode(encoding), i.flag_bits),
    )
    archive = zipped({f"{names[k % 2]}/{name}": CLOUDS[name] for k, name in enumerate(CLOUDS)})
    assert labels(archive)[0] == [name.replace("e\u0301", "é") for name in names] * 3


def test_a_row_that_is_too_long_is_refused(tmp_path):
    (table := tmp_path / "labels.csv").write_text(CLEAN.replace("s1.csv,b", "s1.csv,b,c"))
    with pytest.raises(InputError, match=r"labels\.csv: line 3 has 3 cells"):
        open_dataset(tmp_path, labels=table)
    _, warnings = labels(zipped(CLOUDS | {"labels.csv": table.read_text()}))
    assert "labels.csv gave no labels: line 3" in warnings[0]


def test_the_archives_of_others(shared):
    for name, classes in ("mac_names", {"témoin", "患者"}), ("label_header", {"a", "b"}):
        found, warnings = labels((shared / f"cases/{name}.zip").read_bytes())
        assert (set(found), warnings) == (classes, [])


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
def test_a_table_of_files_is_known_under_many_titles(suffix, tmp_path):
    rows = [["note"]] * 30 + [["file", "label"]] + [[f"{k}.csv", "ab"[k % 2]] for k in range(6)]
    save = getattr(pd.DataFrame(rows), "to_excel" if suffix == "xlsx" else "to_csv")
    save(path := tmp_path / f"sheet.{suffix}", index=False, header=False)
    assert lists_files(on_disk(path, path.name), Labelling(), Reader())
