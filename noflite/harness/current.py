"""Which of a store's scores still stand. The store keeps every earlier one too."""

from dataclasses import replace

from noflite import fingerprint
from noflite.harness.store import Batch, Cell


def current(batches: list[Batch]) -> list[Batch]:
    """The batches, oldest first, cut down to the cells that may be averaged and compared together.

    The latest run decides. A cell gives way if its model was since run under another recipe, if any model has since
    read other data for its replication or from its files, or if its own scoring was since repeated.
    """
    recipes: dict[object, str] = {}
    files: dict[str, str] = {}
    data: dict[object, str] = {}
    latest: dict[object, Cell] = {}
    for batch in batches:
        if batch.cells:
            recipes[_row(batch)] = batch.recipe
            files |= batch.provenance["files"]
            data |= {_table(batch, cell): cell.data_checksum for cell in batch.cells}
            latest |= {(_row(batch), cell.score_key): cell for cell in batch.cells}

    standing = []
    for batch in batches:
        if not batch.cells:
            standing += [batch] * (_row(batch) not in recipes)
        elif batch.recipe == recipes[_row(batch)] and batch.provenance["files"].items() <= files.items():
            cells = [
                cell
                for cell in batch.cells
                if cell.data_checksum == data[_table(batch, cell)] and cell is latest[_row(batch), cell.score_key]
            ]
            standing += [replace(batch, cells=cells)] * bool(cells)
    return standing


def _row(batch: Batch) -> tuple[str, str, str]:
    return batch.dataset, batch.model, batch.variant


def _table(batch: Batch, cell: Cell) -> tuple[str, str, int, int]:
    return batch.dataset, fingerprint.of_values(batch.config["dataset"]), cell.replication, cell.split
