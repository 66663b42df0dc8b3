"""`al_jax embed`: pretrained embeddings of every image, as an `.npz` that `--data` takes."""

from al_jax.cli import Arguments, overrides
from al_jax.project.embedding import write_embeddings
from al_jax.project.sheets import writing


def main(arguments: Arguments) -> None:
    out = writing.destination(arguments.out, ".npz")
    count = write_embeddings(
        overrides.request(arguments), arguments.labels, out, arguments.label_column
    )
    print(f"Wrote {count} embedding(s) to {out}.")
