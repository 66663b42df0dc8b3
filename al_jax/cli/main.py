"""The command line. It imports JAX only once it has a command to run."""

import importlib
import os
import sys
from typing import Any, NamedTuple, NoReturn

from absl import app, flags, logging

from al_jax.cli import Arguments
from al_jax.errors import Interrupted, UserError, unknown

FLAGS = flags.FLAGS
flags.DEFINE_string("workdir", None, "The folder that holds the work. An experiment may use gs://.")
flags.DEFINE_string(
    "config", None, "A bundled config or a file, as NAME[:ARGUMENT]. --config.a.b=1 sets a field."
)
flags.DEFINE_string("data", None, "A folder of images, an .npz or .npy file, digits or tfds:NAME.")
flags.DEFINE_multi_string(
    "labels", [], "A sheet, a workbook, a Label Studio export or class folders. It may repeat."
)
flags.DEFINE_string("label_column", None, "The column or Label Studio control that has the class.")
flags.DEFINE_multi_string("exclude", [], "A glob of files or folders to leave out. It may repeat.")
flags.DEFINE_string("classes", None, "The classes' names, as a,b,c. Everyday names teach too.")
flags.DEFINE_string("embeddings", None, "An .npz of ids and your own embeddings, as one more view.")
flags.DEFINE_integer("budget", None, "How many images to ask for.", lower_bound=0)
flags.DEFINE_string(
    "out", None, "Where to write. select also writes .xlsx, and .json for Label Studio."
)
flags.DEFINE_bool("audit", False, "Ask for random images, whose labels only measure accuracy.")
flags.DEFINE_string("like", None, "Ask for the images most like this: an id, a file or some words.")
flags.DEFINE_string("more", None, "Ask for the images likeliest to be of this class.")
flags.DEFINE_string("inputs", None, "Other images to classify, or labelled ones to evaluate on.")
flags.DEFINE_integer("round", None, "The round of an experiment to use. The default is the last.")
flags.DEFINE_integer("port", 0, "The page's port. The default is any free one.", 0, 65535)
flags.DEFINE_bool("browser", True, "Open the page. --nobrowser only prints its address.")
flags.DEFINE_multi_float(
    "target", [], "Report the labels needed for this accuracy, such as 0.9. It may repeat.", 0, 1
)
flags.DEFINE_bool("pictures", True, "Report t-SNE and the picks. --nopictures needs no data.")
flags.DEFINE_multi_string(
    "vary", [], "NAME=A,B: a setting, config or data to sweep. It may repeat."
)
flags.DEFINE_integer("jobs", None, "Runs of a sweep at a time. The default is one a GPU.", 1)
flags.DEFINE_float(
    "checkpoint_seconds",
    Arguments.checkpoint_seconds,
    "The time between checkpoints.",
    lower_bound=0,
)
flags.DEFINE_string("coordinator", None, "HOST:PORT of process 0, in a job of several processes.")
flags.DEFINE_integer("process_count", None, "How many processes the job has.", lower_bound=1)
flags.DEFINE_integer("process_id", None, "Which of them this is, from 0.", lower_bound=0)
flags.DEFINE_bool("detect_cluster", False, "Have JAX find those three, as on a TPU pod.")

OWN_FLAGS = {flag.name: flag for flag in FLAGS.get_flags_for_module(__name__)}
CLUSTER = ("coordinator", "process_count", "process_id", "detect_cluster")


class Command(NamedTuple):
    module: str
    usage: str
    summary: str
    flags: tuple[str, ...]
    required: tuple[str, ...] = ("workdir",)
    takes_folders: bool = False
    # Only one process can hold a TPU, or a GPU in exclusive mode.
    uses_accelerator: bool = True


DATA, LABELS = ("data", "exclude"), ("labels", "label_column")
LABELLING = ("workdir", "config", *DATA, *LABELS, "classes", "embeddings", "checkpoint_seconds")
COMMANDS = {
    "label": Command(
        "label",
        "--workdir=W [--data=D]",
        "Label images in a browser, while the model learns and chooses the next ones.",
        (*LABELLING, "port", "browser"),
        uses_accelerator=False,  # Its worker process does.
    ),
    "select": Command(
        "select",
        "--workdir=W [--data=D] [--labels=F] --budget=N [--out=F] [--audit|--like=ID|--more=CLASS]",
        "Take in labels, learn, and write the next images to label.",
        (*LABELLING, "budget", "out", "audit", "like", "more"),
        ("workdir", "budget"),
    ),
    "predict": Command(
        "predict",
        "--workdir=W [--data=D] [--labels=F] [--inputs=D] --out=F.csv",
        "Take in labels, learn, and classify every image.",
        (*LABELLING, "inputs", "out", "round"),
        ("workdir", "out"),
    ),
    "export": Command(
        "export",
        "--workdir=W --out=DIR",
        "Write a frozen classifier, for al_jax.load.",
        (*LABELLING, "out", "round"),
        ("workdir", "out"),
    ),
    "embed": Command(
        "embed",
        "--data=D [--labels=F] --out=F.npz",
        "Write the pretrained embedding of every image.",
        ("config", *DATA, *LABELS, "out"),
        ("data", "out"),
    ),
    "run": Command(
        "run",
        "--workdir=W [--config=C] [--data=D]",
        "Run an experiment, with hidden labels as the oracle. The same command resumes it.",
        ("workdir", "config", *DATA, "checkpoint_seconds", *CLUSTER),
    ),
    "sweep": Command(
        "sweep",
        "--workdir=ROOT [--config=C] [--data=D] --vary=NAME=A,B... [--jobs=N]",
        "Run an experiment for every combination, below ROOT. The same command resumes them.",
        ("workdir", "config", *DATA, "vary", "jobs", "checkpoint_seconds"),
        ("workdir", "vary"),
        uses_accelerator=False,
    ),
    "eval": Command(
        "evaluate",
        "--workdir=W [--round=N] [--inputs=D] [--labels=F]",
        "Print the accuracy as JSON: on an experiment's test set, the audit labels or --inputs.",
        ("workdir", "round", "inputs", "data", *LABELS, "embeddings", *CLUSTER),
    ),
    "report": Command(
        "report",
        "--out=DIR W...",
        "Compare the experiments in or below W: a page, CSV files, LaTeX tables and figures.",
        ("out", "target", "pictures", "data"),
        ("out",),
        takes_folders=True,
        uses_accelerator=False,
    ),
    "prepare": Command(
        "prepare",
        "[--config=C] [--data=D] [--classes=A,B]",
        "Fetch and decode data and weights, for nodes with no network.",
        ("config", *DATA, "classes"),
        (),
        uses_accelerator=False,
    ),
}


def usage() -> str:
    commands = [f"  al_jax {name} {c.usage}\n      {c.summary}" for name, c in COMMANDS.items()]
    options = [f"  --{name:<20}{flag.help}" for name, flag in OWN_FLAGS.items()]
    title = "Semi-supervised active learning for images."
    return "\n".join([title, "", "Commands:", *commands, "", "Flags:", *options])


def parse(argv: list[str]) -> list[str]:
    """Parses the flags, and leaves the program, the command, its folders and the overrides."""
    if len(argv) == 1 or {"-h", "--help", "help"} & set(argv[1:]):
        print(usage())
        sys.exit(2 if len(argv) == 1 else 0)
    others, overrides = [], []
    for argument in argv:
        if not argument.startswith("--config."):
            others.append(argument)
        elif "=" in argument:
            overrides.append(argument)
        else:
            raise UserError(f"Give {argument} a value: {argument}=VALUE.")
    # Orbax narrates every save through absl. --verbosity=0 shows it.
    logging.set_verbosity(logging.FATAL)
    try:
        program, *words = FLAGS(others)
    except flags.UnrecognizedFlagError as error:
        raise unknown("flag", f"--{error.flagname}", [f"--{name}" for name in OWN_FLAGS]) from None
    except flags.Error as error:
        raise UserError(str(error)) from None
    if not words:
        raise UserError(f"Name one command: {', '.join(COMMANDS)}.")
    return [program, *words, *overrides]


def main(argv: list[str]) -> None:
    _, name, *rest = argv
    overrides = tuple(word for word in rest if word.startswith("--config."))
    folders = tuple(word for word in rest if word not in overrides)
    if name not in COMMANDS:
        raise unknown("command", name, COMMANDS)
    command = COMMANDS[name]
    given: dict[str, Any] = {
        flag: OWN_FLAGS[flag].value for flag in OWN_FLAGS if OWN_FLAGS[flag].present
    }
    hint = f"Usage: al_jax {name} {command.usage}"
    used = {*given, "config"} if overrides else set(given)
    if stray := sorted(used - set(command.flags)):
        raise UserError(f"{name} does not take --{stray[0]}. {hint}")
    if folders and not command.takes_folders:
        raise UserError(f"Name one command. {name} does not take {folders[0]!r}. {hint}")
    if command.takes_folders and not (folders and all(folders)):
        raise UserError(f"{name} needs one or more work directories. {hint}")
    empty = [flag for flag in ("inputs", "out") if given.get(flag) == ""]
    if "" in given.get("labels", ()):
        empty.append("labels")
    if missing := [flag for flag in command.required if given.get(flag, "") == ""] + empty:
        raise UserError(f"{name} needs --{missing[0]}. {hint}")
    if "label_column" in given and "labels" not in given:
        raise UserError("--label_column names a column of --labels, which is missing.")
    for flag, value in given.items():
        if OWN_FLAGS[flag].present > 1 and not isinstance(value, list):
            print(f"--{flag} was given more than once. Only {value} is used.", file=sys.stderr)
    job = [FLAGS.coordinator, FLAGS.process_count, FLAGS.process_id]
    if job.count(None) not in (0, 3) or (FLAGS.process_id or 0) >= (FLAGS.process_count or 1):
        raise UserError("Give --coordinator, --process_count and a --process_id below it together.")

    from al_jax import parallel
    from al_jax.cli import cluster, process

    if FLAGS.coordinator or FLAGS.detect_cluster:
        cluster.join(*job)
    process.set_up(command.uses_accelerator)
    own = {flag: value for flag, value in given.items() if flag not in CLUSTER}
    arguments = Arguments(overrides=overrides, folders=folders, **own)
    with parallel.plain_device_errors():
        importlib.import_module(f"al_jax.cli.{command.module}").main(arguments)


def run() -> None:
    try:
        app.run(main, flags_parser=parse)
    except Interrupted as stop:
        print(stop, file=sys.stderr)
        sys.exit(128 + stop.signal_number)
    except KeyboardInterrupt:
        _fail("Interrupted.", 130)
    except (UserError, OSError) as error:
        _fail(f"al_jax: {error}", 1)


def _fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr, flush=True)
    # An orderly exit would wait for the other hosts, which may be dead or waiting for us.
    sys.stdout.flush()
    os._exit(status)
