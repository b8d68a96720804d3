"""Which of a store's scores still stand. The store keeps every earlier one too."""

from dataclasses import replace
from typing import Any

from noflite import fingerprint
from noflite.harness.store import Batch, Cell, Plan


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
            recipes[batch.row] = batch.recipe
            files |= batch.provenance["files"]
            data |= {_table(batch, cell): cell.data_checksum for cell in batch.cells}
            latest |= {(batch.row, cell.score_key): cell for cell in batch.cells}

    standing = []
    for batch in batches:
        if not batch.cells:
            standing += [batch] * (batch.row not in recipes)
        elif batch.recipe == recipes[batch.row] and batch.provenance["files"].items() <= files.items():
            cells = [
                cell
                for cell in batch.cells
                if cell.data_checksum == data[_table(batch, cell)] and cell is latest[batch.row, cell.score_key]
            ]
            standing += [replace(batch, cells=cells)] * bool(cells)
    return standing


def _table(batch: Batch, cell: Cell) -> tuple[object, ...]:
    return batch.dataset, batch.stage, fingerprint.of_values(batch.config["dataset"]), cell.replication, cell.split


def missing(plans: list[Plan], standing: list[Batch]) -> dict[tuple[Any, ...], list[tuple[int, ...]]]:
    """By row and seed, the replications and splits that a job set out to score and that aren't there."""
    recipes = {batch.row: batch.recipe for batch in standing if batch.cells}
    done = {(*batch.row, batch.seed, cell.replication, cell.split) for batch in standing for cell in batch.cells}
    gaps: dict[tuple[Any, ...], set[tuple[int, ...]]] = {}
    for plan in plans:
        key: tuple[Any, ...] = (*plan.row, plan.seed)
        if recipes.get(key[:-1], plan.recipe) == plan.recipe:
            gaps.setdefault(key, set()).update(tuple(place) for place in plan.places if (*key, *place) not in done)
    return {key: sorted(places) for key, places in sorted(gaps.items()) if places}
