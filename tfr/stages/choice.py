"""Choose the `Stage` of a run."""

from tfr.inputs.columns import ColumnSet
from tfr.stages.packing import Pack
from tfr.stages.stage import Stage


def stage_of(columns: ColumnSet) -> Stage | None:
    """Return the stage that the columns ask for, or None if each row becomes one record."""
    return Pack(columns.packing) if columns.packing else None
