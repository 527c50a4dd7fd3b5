"""Progress bars on standard error."""

import contextlib
from collections.abc import Callable, Iterator

from rich import progress
from rich.console import Console

Advance = Callable[[float], None]


def ignore_progress(amount: float) -> None:
    """An `Advance` for callers that show no bar."""


@contextlib.contextmanager
def progress_bar(description: str, total: float, done: float = 0) -> Iterator[Advance]:
    """Yields a function that moves the bar. In a log file it prints a line for each tenth."""
    console = Console(stderr=True)
    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=console,
        disable=not console.is_terminal,
    )
    task = bar.add_task(description, total=total, completed=int(done))

    def advance(amount: float) -> None:
        nonlocal done
        # The nudge keeps fractions that add up to a whole from falling just short of it.
        before, done = done, done + amount + 1e-9
        bar.update(task, completed=done)
        if not console.is_terminal and total and 10 * done // total > 10 * before // total:
            console.print(f"{description}: {min(done / total, 1):.0%}", markup=False)

    with bar if console.is_terminal else contextlib.nullcontext():
        yield advance
