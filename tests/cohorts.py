"""Small made-up studies, as long tables."""

import numpy as np
import pandas as pd

MARKERS = ["CD3", "CD4", "CD8", "CD19", "CD45"]


def cohort(count=24, cells=40, seed=0):
    """A case has some cells that are high in CD8, and its `score` is their percentage."""
    rng, frames = np.random.default_rng(seed), []
    for k in range(count):
        frame = pd.DataFrame(rng.normal(size=(cells, len(MARKERS))), columns=MARKERS)
        high = int(rng.integers(cells // 8, cells // 2)) * (k % 2)
        frame.loc[: high - 1, "CD8"] += 5
        about = {"sample": f"s{k:02}", "donor": f"d{k // 4}", "score": 100 * high / cells}
        frames.append(frame.assign(**about, label="case" if high else "control"))
    return pd.concat(frames, ignore_index=True)


def molecules(count=120, seed=0):
    """The energy is a sum over atoms, by their element, plus a term in the sample's `age`."""
    rng, frames, each = np.random.default_rng(seed), [], {"C": -100.0, "H": -40.0}
    for k in range(count):
        elements, age = rng.choice([*each], rng.integers(4, 16)), float(rng.integers(20, 80))
        frame = pd.DataFrame(rng.normal(size=(len(elements), 3)), columns=[*"xyz"])
        energy = sum(map(each.get, elements)) + 3 * age
        frames.append(frame.assign(sample=f"m{k:03}", element=elements, age=age, energy=energy))
    return pd.concat(frames, ignore_index=True)


def treated(donors=4, cells=150, seed=0):
    """The drug raises CD8 by 4 in the cells that have CD3, and leaves the others alone."""
    rng, frames = np.random.default_rng(seed), []
    for k in range(donors):
        for stage in ("before", "after"):
            frame = pd.DataFrame(0.4 * rng.normal(size=(cells + k, 4)), columns=MARKERS[:4])
            positive = np.arange(len(frame)) % 2
            frame["CD3"] += 3 * positive
            frame["CD8"] += 4 * positive * (stage == "after")
            frames.append(frame.assign(sample=f"{stage}{k}", donor=f"d{k}", label=stage))
    return pd.concat(frames, ignore_index=True)


def saved(frame, path):
    frame.to_csv(path, index=False)
    return path


def as_files(frame, folder, about):
    """A file for each sample, and `labels.csv` with the columns that are `about` it."""
    folder.mkdir()
    for name, rows in frame.groupby("sample"):
        saved(rows.drop(columns=["sample", *about]), folder / f"{name}.csv")
    table = frame.groupby("sample", as_index=False)[about].first()
    saved(table.rename(columns={"sample": "file"}), folder / "labels.csv")
    return folder
