"""The `save` method of fits and studies."""

import os


class Saved:
    """Gives `save` to a class that `occuprior.storage` knows."""

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write one NetCDF file that `occuprior.load` reads back and ArviZ opens.

        Parameters
        ----------
        path : str or Path
            An earlier saved result is replaced once the new one is complete.
        overwrite : bool
            Replace any other file too.
        """
        from occuprior.storage import save

        save(self, path, overwrite=overwrite)
