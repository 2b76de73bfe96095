"""AnnData's files, through anndata."""

import io

from sdnlab.errors import InputError
from sdnlab.io.annotated import RAW, choose_matrix, of_matrix
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.quiet import quiet
from sdnlab.io.table import Table


def read(data: bytes, options: Options, limits: Limits) -> Table:
    """Read an H5AD file, unpacking only the matrix that is asked for."""
    try:
        import anndata
        import h5py
    except ImportError:
        raise InputError('reading H5AD needs an extra: pip install "sdnlab[anndata]"') from None

    def unpacked(item: h5py.Dataset | h5py.Group) -> int:
        """Return an item's size in bytes, and refuse one that is not all in this file.

        An HDF5 file can point to other files, which a visitor's upload must not read.
        """
        if isinstance(item, h5py.Dataset):
            if not (item.external or item.is_virtual):
                return item.nbytes
        elif all(isinstance(item.get(name, getlink=True), h5py.HardLink) for name in item):
            return sum(map(unpacked, item.values()))
        raise InputError("the file keeps some of its data in other files")

    with h5py.File(io.BytesIO(data)) as file, quiet("anndata"):
        unpacked(file)
        places = ["X"] if "X" in file else []
        places += [f"{at}/{name}" for at in ("layers", "obsm") for name in file.get(at, ())]
        places += [RAW] if isinstance(file.get("raw"), h5py.Group) and RAW in file else []
        place = choose_matrix(places, options.part)
        items = [file["obs"], file["raw/var" if place == RAW else "var"], file[place]]
        limits.check_unpacked(sum(map(unpacked, items)))
        obs, var, matrix = map(anndata.io.read_elem, items)
        labels = anndata.AnnData(obs=obs, var=var)  # which also takes older files' record arrays
    return of_matrix(matrix, place, labels.var_names, labels.obs, options, limits)
