"""The command line: main.py has the flags, and each command a module with a `main(arguments)`."""

import dataclasses
from collections.abc import Sequence


@dataclasses.dataclass(frozen=True)
class Arguments:
    """The flags of one call. One that the command requires is never left at its default."""

    workdir: str = ""
    config: str | None = None
    overrides: tuple[str, ...] = ()  # As typed: --config.a.b=value
    data: str | None = None
    inputs: str | None = None
    round: int | None = None
    checkpoint_seconds: float = 300
    labels: Sequence[str] = ()
    label_column: str | None = None
    exclude: Sequence[str] = ()
    classes: str | None = None
    embeddings: str | None = None
    out: str = ""
    budget: int = 0
    audit: bool = False
    like: str | None = None
    more: str | None = None
    port: int = 0
    browser: bool = True
    folders: tuple[str, ...] = ()  # The words after the command.
    target: Sequence[float] = ()
    pictures: bool = True
    vary: Sequence[str] = ()
    jobs: int | None = None
