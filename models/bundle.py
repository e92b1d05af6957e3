"""A trained model on disk: one folder, versioned and checksummed, with no pickle.

manifest.json   the format version, the model's name, and the other two files' SHA-256
model.json      a `Spec`
graph.onnx      the network; its initialisers carry the torch parameters' names
reference.json  optional, with a version of its own: see `drift_reference`
earlier/<name>  optional: the bundles that training replaced here, which a rollout may still name

Format 2 lacks only the fields and inputs for dialogue and speech. `backends.format_1` covers the first.
"""

import hashlib
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Self

import msgspec
from msgspec import Struct

from models import drift_reference
from models.drift_reference import Reference
from models.errors import UserError
from models.schema import OUT_OF_SCOPE, TURNS
from models.variants import OF_TURNS, Variant

FORMAT = 3
STARTER = Path(__file__).parent / "starter" / "bundle"
_MANIFEST, _SPEC, _GRAPH = "manifest.json", "model.json", "graph.onnx"


class Widths(Struct, frozen=True):
    word: int = 64
    filters: int = 64
    context: int = 32
    hidden: int = 64  # In each direction.
    tagger: int = 96
    pairs: int = 1  # How many buckets pairs of neighbouring words are hashed into.
    sentence: int = 32  # Of a prompt or an earlier utterance.


class Targets(Struct, frozen=True):
    """The item types that training saw each label or word used for."""

    intents: dict[str, tuple[str, ...]] = {}  # Only these intents have a referent.
    slots: dict[str, tuple[str, ...]] = {}
    nouns: dict[str, tuple[str, ...]] = {}  # "film" is Onscreen_Movie.


class Reranking(Struct, frozen=True):
    alpha: float  # Added to the probability of a label whose type is on screen.
    beta: float  # Taken from that of each intent in `needs_screen`.
    needs_screen: tuple[str, ...]


class Spec(Struct, frozen=True):
    """Everything about a model except its weights."""

    variant: str
    widths: Widths
    intents: tuple[str, ...]
    slots: tuple[str, ...]
    item_types: tuple[str, ...]
    words: tuple[str, ...]
    threshold: float = 0.0  # An answer with less confidence is unsure.
    targets: Targets = Targets()
    reranking: Reranking | None = None
    turns: int = 1  # How many it reads, the one in hand among them: no more than training had.
    acts: tuple[str, ...] = ()  # The types and slots of prompts' acts.
    alternatives: bool = False  # Whether training had them.
    speech: dict[str, tuple[float, float]] = {}  # Each named number's mean and standard deviation.

    @property
    def encoders(self) -> Variant:
        return Variant.parse(self.variant)

    @property
    def sees_mentions(self) -> bool:
        return self.encoders.screen == "match"

    @property
    def sentences(self) -> int:
        """How many places the network has for prompts and earlier utterances."""
        dialogue = self.encoders.dialogue
        return 2 * TURNS - 1 if dialogue in OF_TURNS else 1 if dialogue else 0

    @property
    def classes(self) -> int:
        """The intents, and one more for nonsense if none of them is OutOfScope."""
        return len(self.intents) + (OUT_OF_SCOPE not in self.intents)

    @property
    def nonsense_class(self) -> int:
        return (*self.intents, OUT_OF_SCOPE).index(OUT_OF_SCOPE)


class _Version(Struct):
    format: int


class _Manifest(_Version):
    name: str
    sha256: dict[str, str]


class Bundle(Struct, frozen=True):
    name: str  # Ends in a hash of the contents, so two models never share one.
    spec: Spec
    graph: bytes
    format: int = FORMAT
    reference: Reference | None = None  # Only to be saved: serving does not need it.

    @classmethod
    def named(cls, prefix: str, spec: Spec, graph: bytes) -> Self:
        digest = _sha256(msgspec.json.encode(spec) + graph)
        return cls(f"{re.sub(r'[^A-Za-z0-9_.+-]+', '-', prefix)}-{digest[:6]}", spec, graph)

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not folder.exists():
            raise UserError(f"there is no folder {folder}, so it is not a model bundle")
        if not (folder / _MANIFEST).is_file():
            raise UserError(
                f"{folder} is not a model bundle: it has no {_MANIFEST}; `deixis train` makes one"
            )
        try:
            raw = (folder / _MANIFEST).read_bytes()
            if (version := msgspec.json.decode(raw, type=_Version).format) not in range(1, FORMAT + 1):
                raise UserError(
                    f"the model bundle {folder} has format {version}, not {FORMAT}: upgrade deixis"
                )
            manifest = msgspec.json.decode(raw, type=_Manifest)
            files = {name: (folder / name).read_bytes() for name in (_SPEC, _GRAPH)}
            for name, content in files.items():
                if _sha256(content) != manifest.sha256.get(name):
                    raise ValueError(f"{name} does not match its checksum")
        except msgspec.DecodeError as error:
            raise _damaged(folder, f"{_MANIFEST}: {error}") from None
        except (OSError, ValueError) as error:
            raise _damaged(folder, str(error)) from None
        spec = msgspec.json.decode(files[_SPEC], type=Spec)
        try:
            Variant.parse(spec.variant)
        except UserError:
            raise UserError(
                f"the model bundle {folder} is of the variant {spec.variant!r}: upgrade deixis"
            ) from None
        return cls(manifest.name, spec, files[_GRAPH], version)

    def save(self, folder: Path) -> None:
        """The manifest goes last, so a bundle that was cut short fails its checksums."""
        files = {_SPEC: msgspec.json.encode(self.spec), _GRAPH: self.graph}
        checksums = {name: _sha256(content) for name, content in files.items()}
        manifest = _Manifest(self.format, self.name, checksums)
        files[_MANIFEST] = msgspec.json.format(msgspec.json.encode(manifest)) + b"\n"
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        if self.reference:
            self.reference.save(folder / drift_reference.FILE)
        else:  # One that is there is another model's.
            (folder / drift_reference.FILE).unlink(missing_ok=True)


def shelve(folder: Path, successor: str) -> Path | None:
    """Keeps a copy of the bundle that is about to be replaced, and gives where."""
    try:
        name = Bundle.load(folder).name
    except UserError:
        return None
    if name == successor:
        return None
    (shelf := _shelf(folder, name)).mkdir(parents=True, exist_ok=True)
    for file in (_SPEC, _GRAPH, drift_reference.FILE, _MANIFEST):
        if (folder / file).exists():
            shutil.copyfile(folder / file, shelf / file)
    return shelf


def locate(folder: Path, name: str) -> Path:
    """Where the bundle of this name that was in the folder is now."""
    shelf = _shelf(folder, name)
    return shelf if (shelf / _MANIFEST).exists() and not _holds(folder, name) else folder


def _holds(folder: Path, name: str) -> bool:
    with suppress(OSError, ValueError, msgspec.DecodeError):
        return msgspec.json.decode((folder / _MANIFEST).read_bytes(), type=_Manifest).name == name
    return False


def _shelf(folder: Path, name: str) -> Path:
    return folder / "earlier" / Path(name).name


def check_destination(folder: Path) -> None:
    """Finds out before training, not after, that a bundle cannot be saved here."""
    existing = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise UserError(f"cannot write a bundle to {folder}: {existing} is not a writable folder")


def _damaged(folder: Path, how: str) -> UserError:
    return UserError(f"the model bundle {folder} is damaged ({how}): copy or train it again")


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
