"""AnnData's files, through anndata."""

import io
from typing import Any

from sdnlab.errors import InputError
from sdnlab.io.frames import of_anndata
from sdnlab.io.limits import Limits
from sdnlab.io.options import Options
from sdnlab.io.quiet import quiet
from sdnlab.io.table import Table, choose_part


def read(data: bytes, options: Options, limits: Limits) -> Table:
    """Only the matrix that is asked for is unpacked."""
    try:
        import anndata
        import h5py
    except ImportError:
        raise InputError('reading H5AD needs an extra: pip install "sdnlab[anndata]"') from None

    def unpacked(item: Any) -> int:
        """An HDF5 file can point to other files, which a visitor's upload must not read."""
        if isinstance(item, h5py.Dataset):
            if not (item.external or item.is_virtual):
                return item.nbytes
        elif all(isinstance(item.get(name, getlink=True), h5py.HardLink) for name in item):
            return sum(map(unpacked, item.values()))
        raise InputError("the file keeps some of its data in other files")

    with h5py.File(io.BytesIO(data)) as file, quiet("anndata"):
        unpacked(file)
        places = {"X": "X"} if "X" in file else {}
        places |= {name: f"{at}/{name}" for at in ("layers", "obsm") for name in file.get(at, ())}
        part = choose_part(list(places), options.part or places.get("X"), "matrix")
        items = [file[place] for place in ("obs", "var", places[part])]
        limits.check_unpacked(sum(map(unpacked, items)))
        obs, var, matrix = map(anndata.io.read_elem, items)
        holder = {"obsm" if places[part].startswith("obsm/") else "layers": {part: matrix}}
        return of_anndata(anndata.AnnData(obs=obs, var=var, **holder), part, limits)
