from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from doakit.cli.options import Scheduler, Seed, WorkerCount
from doakit.support.errors import InputError
from doakit.support.progress import note


class Study(StrEnum):
    CAE_DANN = "cae-dann"
    TREE = "tree"


def study(
    name: Annotated[Study, typer.Argument(metavar="cae-dann|tree", case_sensitive=False, help="Which paper.")],
    *,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="A stopped run resumes here.")],
    quick: Annotated[bool, typer.Option("--quick", help="All of it, small, in a few minutes.")] = False,
    tiny: Annotated[bool, typer.Option("--tiny", help="Smaller still, only to check that it runs.")] = False,
    source: Annotated[Path | None, typer.Option(metavar="DATA", help="cae-dann: the first room.")] = None,
    target: Annotated[Path | None, typer.Option(metavar="DATA", help="cae-dann: the second, split by row.")] = None,
    between: Annotated[Path | None, typer.Option(metavar="DATA", help="cae-dann: other placements there.")] = None,
    rooms: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="SOURCE TARGET", help="cae-dann: two rooms, split by placement.")
    ] = None,
    trials: Annotated[int | None, typer.Option(min=1, help="tree: Optuna trials per tree.")] = None,
    seed: Seed = 0,
    workers: WorkerCount = 1,
    scheduler: Scheduler = None,
) -> None:
    """Reproduce a published study, and say which of its claims hold."""
    from doakit.support.workers import Workers

    size, where = "tiny" if tiny else "quick" if quick else "paper", Workers(workers, scheduler)
    if name is Study.TREE:
        if source or target or between or rooms:
            raise InputError("the tree study is all simulated; leave out --source, --target, --between and --rooms")
        from doakit.studies import tree

        findings = tree.run(output, size, seed=seed, workers=where, trials=trials)
    else:
        if trials is not None:
            raise InputError("the CAE-DANN study tunes nothing; leave out --trials")
        from doakit.studies import cae_dann

        findings = cae_dann.run(
            output, size, seed=seed, workers=where, source=source, target=target, between=between, rooms=rooms or ()
        )
    print(findings)
    note(f"Wrote {output / 'report.html'}, with its tables beside it.")
