"""Save a fit or a study as one NetCDF file, and load it without running anything from it."""

import json
import os
import zlib
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import h5py
import xarray as xr

from occuprior import __version__
from occuprior.errors import OccupriorError, PriorError
from occuprior.files import FileKind, check_writable, file_path, write_file
from occuprior.storage.kinds import HOME
from occuprior.storage.reading import Reader
from occuprior.storage.writing import Writer

FORMAT = 2
MOST_BYTES = 8 * 10**9  # once unpacked
_PACKAGES = ("pymc", "pytensor", "nutpie", "arviz", "numpy", "scipy", "pandas", "xarray")


def _encoding(variable: xr.Variable) -> dict[str, Any]:
    """Compress and checksum. Text of a fixed width takes a tenth of the room of free text."""
    if not variable.ndim or not variable.size:
        return {}
    packed = {"zlib": True, "complevel": 1, "shuffle": True, "fletcher32": True}
    return packed | ({"dtype": "S1"} if variable.dtype.kind in "OUT" else {})


def _is_saved_result(path: Path) -> bool:
    try:
        with h5py.File(path) as file:
            return "occuprior_format" in file.attrs
    except OSError:  # not HDF5, or too damaged to tell whose it is
        return False


SAVED_RESULT = FileKind("a saved result", _is_saved_result)


def save(result: Any, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
    """Write a fit, an MLE, a model or a study, or a dict of them, to one NetCDF file.

    The root of a fit's file is its ArviZ data.

    Parameters
    ----------
    result : Fit, MLE, Model, study or dict
    path : str or Path
        An earlier saved result is replaced once the new one is complete.
    overwrite : bool
        Replace any other file too.

    Examples
    --------
    >>> import tempfile, occuprior as op
    >>> fit = op.OccupancyModel(op.simulate(50, 4, psi=0.6, p=0.4, seed=1)).fit(seed=1)
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     op.save(fit, f"{folder}/fit.nc")
    ...     op.load(f"{folder}/fit.nc").predict().equals(fit.predict())
    True
    """
    check_writable(path, SAVED_RESULT, overwrite)
    writer = Writer(result)
    contents = json.dumps({"root": writer.encode(result), "objects": writer.objects})
    writer.groups[HOME] = xr.Dataset(writer.arrays, attrs={"contents": contents})
    tree = xr.DataTree.from_dict(writer.groups)
    versions = {"occuprior": __version__} | {name: version(name) for name in _PACKAGES}
    tree.attrs.update(
        occuprior_format=FORMAT,
        occuprior_versions=json.dumps(versions),
        occuprior_checksum=zlib.crc32(contents.encode()),
    )
    encoding = {
        node.path: {n: _encoding(v) for n, v in node.to_dataset(inherit=False).variables.items()}
        for node in tree.subtree
    }
    # Copied, because Python 3.12 can crash when it collects a traceback that holds xarray's view.
    content = bytes(tree.to_netcdf(engine="h5netcdf", encoding=encoding))
    write_file(path, content, SAVED_RESULT, overwrite)


class Saved:
    """Gives `save` to a study that is among `kinds.CLASSES`."""

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one NetCDF file that `occuprior.load` reads back and ArviZ opens.

        Parameters
        ----------
        path : str or Path
            An earlier saved result is replaced once the new one is complete.
        overwrite : bool
            Replace any other file too.
        """
        save(self, path, overwrite=overwrite)


def _read(path: Path, classes: Mapping[str, type]) -> Any:
    with xr.open_datatree(path, engine="h5netcdf", create_default_indexes=False) as tree:
        if "occuprior_format" not in tree.attrs:
            raise OccupriorError("it is a NetCDF file that occuprior did not write.")
        if (found := int(tree.attrs["occuprior_format"])) > FORMAT:
            raise OccupriorError(
                f"it has format {found}, which is newer than this version reads ({FORMAT}). "
                "Upgrade occuprior."
            )
        if tree.nbytes > MOST_BYTES:
            raise OccupriorError(f"it unpacks to over the limit of {MOST_BYTES / 1e9:g} GB.")
        tree.load()
    contents = str(tree[HOME].attrs["contents"])
    if zlib.crc32(contents.encode()) != tree.attrs["occuprior_checksum"]:
        raise ValueError("its contents do not match their checksum")
    parsed = json.loads(contents)
    return Reader(tree, parsed["objects"], classes).decode(parsed["root"])


def read(path: str | os.PathLike[str], classes: Mapping[str, type]) -> Any:
    """Do the work of `occuprior.load`, given the class for each name in `kinds.CLASSES`."""
    file = file_path(path)
    if not file.is_file():
        raise OccupriorError(f"There is no file {path}.")
    try:
        return _read(file, classes)
    except OccupriorError as error:
        kind = PriorError if isinstance(error, PriorError) else OccupriorError
        raise kind(f"Cannot load {path}: {error}") from None
    except Exception as error:  # HDF5 and xarray report damage in many ways
        raise OccupriorError(
            f"Cannot load {path}: it is truncated, damaged or not a file that occuprior saved "
            f"({error})."
        ) from error
