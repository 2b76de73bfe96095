"""AnnData gives the same table in memory, as a view, backed by its file, and from that file."""

import anndata
import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from sdnlab import InputError, read
from sdnlab.data import clouds_from
from sdnlab.io import inspect

pytestmark = pytest.mark.filterwarnings("ignore:Variable names are not unique")

X = np.array([[2.0, 20, 200], [4, 40, 400], [6, 60, 600], [8, 80, 800]])


def cells(genes=("CD3", "CD4", "CD8"), matrix=np.array, **obs):
    about = pd.DataFrame({"sample": [*"aabb"], **obs}, index=[*"pqrs"])
    return anndata.AnnData(matrix(X), about, pd.DataFrame(index=[*genes]))


@pytest.fixture(params=["memory", "view", "backed", "backed view", "file"])
def given(request, tmp_path):
    """Turns an AnnData into one of the forms in which it can be given."""

    def form(data):
        data.copy().write_h5ad(path := tmp_path / "cells.h5ad")
        if request.param == "file":
            return path
        if "backed" in request.param:
            data = anndata.read_h5ad(path, backed="r")
            request.addfinalizer(data.file.close)
        return data[np.arange(4)] if "view" in request.param else data

    return form


def first_row(source, **options):
    reading = inspect(source, **options)
    return dict(zip(reading.columns, reading.cloud.points[0].tolist(), strict=True))


@pytest.mark.parametrize("matrix", [np.array, scipy.sparse.csr_matrix, scipy.sparse.csc_array])
def test_every_form_gives_the_same_clouds(given, matrix):
    clouds = clouds_from(source := given(cells(matrix=matrix)), "sample")
    assert [cloud.points.tolist() for cloud in clouds.values()] == [X[:2].tolist(), X[2:].tolist()]
    assert first_row(source) == {"CD3": 2, "CD4": 20, "CD8": 200}


def test_a_view_gives_its_own_cells_and_stays_a_view(tmp_path):
    cells(matrix=scipy.sparse.csr_matrix).write_h5ad(tmp_path / "cells.h5ad")
    backed = anndata.read_h5ad(tmp_path / "cells.h5ad", backed="r")
    for view in (cells()[2:, 1:], backed[2:, 1:]):
        inspect(view).cloud.points.zero_()
        assert inspect(view).cloud.points.tolist() == [[60, 600], [80, 800]]
        assert view.is_view
    backed.file.close()


def test_genes_of_one_name_are_both_read_and_neither_is_guessed(given):
    source = given(cells(["TBCE", "CD4", "TBCE"]))
    assert first_row(source) == {"TBCE": 2, "CD4": 20, "TBCE.1": 200}
    with pytest.warns(match="TBCE"):
        assert clouds_from(source, "sample")["a"].points.tolist() == X[:2].tolist()
    with pytest.raises(InputError, match="2 columns are called 'TBCE'"):
        inspect(source, columns=["TBCE"])
    assert first_row(source, columns=["TBCE.0"]) == {"TBCE.0": 2}


def test_a_column_of_obs_may_have_the_name_of_a_gene(given):
    source = given(cells(CD4=["low", "high", "high", "low"], cd8=[1.0, 2, 3, 4]))
    assert first_row(source) == {"CD3": 2, "CD4": 20, "CD8": 200}
    assert first_row(source, columns=["CD4", "CD8", "cd8"]) == {"CD4": 20, "CD8": 200, "cd8": 1}
    assert clouds_from(source, "obs/CD4")["low"].points.tolist() == X[[0, 3]].tolist()


def test_matrices_of_one_name_go_by_their_places(given):
    data = cells()
    data.layers["scaled"], data.layers["counts"] = X + 1, X + 2
    data.obsm["X"], data.obsm["scaled"] = -X[:, :2], -2 * X[:, :2]
    source = given(data)
    assert first_row(source) == first_row(source, part="X") == {"CD3": 2, "CD4": 20, "CD8": 200}
    assert first_row(source, part="obsm/X") == {"X_1": -2, "X_2": -20}
    assert first_row(source, part="obsm/scaled") == {"scaled_1": -4, "scaled_2": -40}
    assert first_row(source, part="layers/scaled")["CD3"] == 3
    assert first_row(source, part="counts") == first_row(source, part="layers/counts")
    with pytest.raises(InputError, match="'layers/scaled', 'obsm/scaled'"):
        inspect(source, part="scaled")


def test_a_table_in_obsm_keeps_its_names(given):
    data = cells()
    protein = {"CD3": [1, 2, 3, 4], "CD19": [20.0, 40, 60, 80], "panel": [*"uuvv"]}
    data.obsm["protein"] = pd.DataFrame(protein, index=data.obs_names)
    data.obsm["patches"] = np.zeros((4, 2, 2))
    source = given(data)
    assert first_row(source, part="protein") == {"CD3": 1, "CD19": 20}
    with pytest.raises(InputError, match="'obsm/patches' is not a matrix"):
        inspect(source, part="patches")


@pytest.mark.parametrize("matrix", [np.array, scipy.sparse.csr_matrix])
def test_raw_has_its_own_genes(given, matrix):
    data = cells(matrix=matrix)
    data.raw = data.copy()
    source = given(data[:, ["CD8", "CD3"]].copy())
    assert first_row(source) == {"CD8": 200, "CD3": 2}
    assert first_row(source, part="raw") == {"CD3": 2, "CD4": 20, "CD8": 200}


def test_without_x_the_only_matrix_is_read(given):
    data = anndata.AnnData(obs=cells().obs, obsm={"spatial": X[:, :2]})
    assert first_row(given(data)) == {"spatial_1": 2, "spatial_2": 20}


def test_other_tools_h5ad(shared):
    exports, first = shared / "exports", [[1, 10, 100], [3, 30, 300]]
    backed = anndata.read_h5ad(exports / "backed.h5ad", backed="r")
    assert clouds_from(backed, "sample")["a"].points.tolist() == first
    backed.file.close()
    with pytest.warns(match="TBCE"):
        assert clouds_from(exports / "same_genes.h5ad", "sample")["a"].points.tolist() == first
    assert inspect(exports / "obsm_x.h5ad").cloud.points.mean(0).tolist() == [4, 40, 400]
    protein = inspect(exports / "obsm_table.h5ad", part="protein", columns=["CD19"])
    assert protein.cloud.points.mean() == 50


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
def test_a_cloud_has_its_own_copy_of_the_matrix(order, dtype):
    values = np.array(np.random.default_rng(0).normal(size=(30, 4)) * 100, dtype, order=order)
    data = anndata.AnnData(values, obs={"donor": ["a", "b"] * 15})
    points = read(data).points
    assert np.array_equal(points, values) and points.is_contiguous()
    assert not np.shares_memory(points.numpy(), data.X)
