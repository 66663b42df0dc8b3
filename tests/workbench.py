"""A folder of unlabelled images, and a person who labels it through the commands."""

import contextlib
import csv
import importlib
import io
import json

import numpy as np
from helpers import overrides
from PIL import Image, PngImagePlugin
from safetensors.numpy import save_file
from sentencepiece import SentencePieceTrainer

from al_jax.cli import Arguments
from al_jax.cli.main import COMMANDS
from al_jax.project.store import LabelStore

COLOURS = {"red": (200, 40, 40), "green": (40, 180, 60), "blue": (50, 60, 210)}


def write_dinov2_weights(folder, width=128, depth=2):
    """Random weights for `plugins:TinyDINOv2`, named as `transformers` names them."""
    shapes = {
        "embeddings.cls_token": (1, 1, width),
        "embeddings.position_embeddings": (1, 1 + 5 * 5, width),
        "embeddings.patch_embeddings.projection.weight": (width, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": (width,),
    }
    layers = {"layernorm": (width,)}
    for block in (f"encoder.layer.{number}" for number in range(depth)):
        for name in ("attention.query", "attention.key", "attention.value", "output.dense"):
            layers[f"{block}.attention.{name}"] = (width, width)
        layers |= {f"{block}.mlp.fc1": (4 * width, width), f"{block}.mlp.fc2": (width, 4 * width)}
        layers |= {f"{block}.norm{n}": (width,) for n in (1, 2)}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (width,) for n in (1, 2)}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    is_gain = {name: "lambda" in name or ("norm" in name and "weight" in name) for name in shapes}
    arrays = {n: np.float32(is_gain[n] + 0.06 * rng.normal(size=s)) for n, s in shapes.items()}
    save_file(arrays, folder / "model.safetensors")
    return folder


def write_siglip_weights(folder, width=64):
    """Random weights for `plugins:TinySigLIP` and a text tower, with a tokenizer of letters."""
    words = ["this is a photo of type b. c.", *COLOURS]
    with (folder / "tokenizer.model").open("wb") as file:
        settings = {"model_type": "char", "pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3}
        SentencePieceTrainer.train(sentence_iterator=iter(words), model_writer=file, **settings)
    square, vector = (width, width), (width,)
    perceptron = {"mlp.fc1": (4 * width, width), "mlp.fc2": (width, 4 * width)}
    block = {f"self_attn.{name}_proj": square for name in ("q", "k", "v", "out")}
    block |= perceptron | {"layer_norm1": vector, "layer_norm2": vector}
    pooling = perceptron | {"attention.out_proj": square, "layernorm": vector}
    layers = {f"vision_model.head.{name}": shape for name, shape in pooling.items()}
    for tower in ("vision_model", "text_model"):
        layers |= {f"{tower}.encoder.layers.0.{name}": shape for name, shape in block.items()}
    layers |= {"vision_model.embeddings.patch_embedding": (width, 3, 16, 16)}
    layers |= {"vision_model.post_layernorm": vector, "text_model.final_layer_norm": vector}
    shapes = {
        "vision_model.embeddings.position_embedding.weight": (196, width),
        "vision_model.head.probe": (1, 1, width),
        "vision_model.head.attention.in_proj_weight": (3 * width, width),
        "vision_model.head.attention.in_proj_bias": (3 * width,),
        "text_model.embeddings.position_embedding.weight": (32, width),
        "text_model.embeddings.token_embedding.weight": (40, width),
    }
    for name, shape in (layers | {"text_model.head": square}).items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    rng = np.random.default_rng(0)
    arrays = {
        name: np.float32(("norm" in name and "weight" in name) + 0.06 * rng.normal(size=shape))
        for name, shape in shapes.items()
    }
    save_file(arrays | {"logit_scale": np.float32([4.7])}, folder / "model.safetensors")
    return folder


def picture(colour, seed):
    rng = np.random.default_rng(seed)
    pixels = COLOURS.get(colour, colour) + rng.normal(0, 12, 3) + rng.normal(0, 15, (20, 24, 3))
    return Image.fromarray(np.uint8(pixels.clip(0, 255)))


def read(path):
    with path.open(newline="", encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def rewrite(path, rows, columns=None):
    """Saves rows, by id, with all their columns or with just these."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, columns or next(iter(rows.values())), extrasaction="ignore")
        writer.writeheader()
        writer.writerows(rows.values())
    return path


def tag(path, rating="5"):
    """Changes a PNG's bytes, and not its pixels."""
    (tags := PngImagePlugin.PngInfo()).add_text("Rating", rating)
    Image.open(path).copy().save(path, pnginfo=tags)


class Workbench:
    def __init__(self, root, weights):
        self.root, self.photos, self.workdir = root, root / "photos", root / "work"
        self.settings = {"model": "plugins:TinyDINOv2", "weights": weights, "data.image_size": 28}
        self.settings["precision"] = "float32"
        self.config, self.truth = "pretrained", {}
        for number in range(36):
            self.add(f"{'ab'[number % 2]}/{number:02}.png", list(COLOURS)[number % 3], number)

    def add(self, id, colour, seed):
        (self.photos / id).parent.mkdir(parents=True, exist_ok=True)
        picture(colour, seed).save(self.photos / id)
        self.truth[id] = colour

    def call(self, command, **flags):
        if not (self.workdir / "labelling.json").exists():
            first = {"data": self.photos, "config": self.config}
            flags = first | {"overrides": overrides(self.settings)} | flags
        flags = {k: str(v) if hasattr(v, "parts") else v for k, v in flags.items()}
        if isinstance(flags.get("labels"), str):
            flags["labels"] = [flags["labels"]]
        module = importlib.import_module(f"al_jax.cli.{COMMANDS[command].module}")
        module.main(Arguments(str(self.workdir), **flags))

    def select(self, budget=6, out="next.csv", **flags):
        self.call("select", budget=budget, out=self.root / out, **flags)
        return [row["id"] for row in read(self.root / out)]

    def predict(self, out="predictions.csv", **flags):
        self.call("predict", out=self.root / out, **flags)
        return {row["id"]: row for row in read(self.root / out)}

    def evaluate(self, **flags):
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            self.call("eval", **flags)
        return json.loads(printed.getvalue())

    def fill(self, name, answers=None):
        """Writes `answers`, or else the true labels, into one of our sheets."""
        rows = {row["id"]: row for row in read(self.root / name)}
        for id, label in (answers or {id: self.truth[id] for id in rows}).items():
            rows[id]["label"] = label
        return rewrite(self.root / name, rows)

    def sheet(self, name, answers):
        """Writes `answers`, or for a list of ids their true labels."""
        rows = answers if isinstance(answers, dict) else {id: self.truth[id] for id in answers}
        with (self.root / name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([("id", "label"), *rows.items()])
        return self.root / name

    def start(self):
        """Labels the first batch, and returns it."""
        ids = self.select()
        self.select(labels=self.sheet("first.csv", ids))
        return ids

    def given(self, **flags):
        rows = self.predict("given.csv", **flags)
        return {id: row["label"] for id, row in rows.items() if row["source"] == "given"}

    def stored(self):
        answers = LabelStore(self.workdir / "labels.sqlite").labels().answers
        return {answer.id: answer.label for answer in answers.values()}
