from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from doakit.cli.groups import reading_options, with_groups
from doakit.cli.options import writable
from doakit.support.progress import note

if TYPE_CHECKING:
    from doakit.pipeline.reading import Reading


@with_groups(reading=reading_options)
def info(
    files: Annotated[
        list[Path],
        typer.Argument(metavar="FILE", help="A recording, dataset, labels sheet, model, calibration or array."),
    ],
    *,
    plot: Annotated[
        Path | None, typer.Option(metavar="OUT.png", callback=writable, help="An array's pattern at --frequency.")
    ] = None,
    reading: "Reading",
) -> None:
    """Say what a file is, and how healthy."""
    from doakit.pipeline.info import describe
    from doakit.pipeline.inspection import as_text

    print("\n\n".join(map(as_text, describe(files, reading, plot))))
    if plot is not None:
        note(f"Wrote {plot}.")
