"""Proofs on disk."""

import hashlib
import json
import os
import uuid
from pathlib import Path

from ..kernel.statement import InvalidProof
from ..kernel.verifier import verify
from ..translation.members import class_facts, read_inequalities
from ..translation.questions import refuse_extremes
from . import version1, version2
from .limits import MAX_BYTES, refuse_long_work, refuse_unrelated_fractions
from .sections import Saved

__all__ = ["Saved", "checksum", "read", "write"]

FORMAT, VERSION = "lyapflow proof", 2


def checksum(content: dict[str, object]) -> str:
    """Of the content, not of its layout. It shows an edit that happens to leave a true proof."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write(path: str | os.PathLike[str], saved: Saved) -> None:
    content = version2.encode(saved)
    data = json.dumps({"format": FORMAT, "version": VERSION, **content, "sha256": checksum(content)}, indent=1).encode()
    try:
        _parse(data)
    except InvalidProof as error:
        raise ValueError(f"this proof is beyond the limits of the file format: {error}") from None
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    draft = target.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with draft.open("xb") as file:
            file.write(data + b"\n")
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> Saved:
    with Path(path).open("rb") as file:
        return _parse(file.read(MAX_BYTES + 1))


def _parse(data: bytes) -> Saved:
    if len(data) > MAX_BYTES:
        raise InvalidProof(f"the file is larger than {MAX_BYTES} bytes")
    try:
        content = json.loads(data, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise InvalidProof("the file is nested too deeply to be a proof") from None
    except ValueError as error:
        raise InvalidProof(f"the file is not whole, valid JSON: {error}") from None
    if not isinstance(content, dict) or content.pop("format", None) != FORMAT:
        raise InvalidProof(f'the file does not say "format": "{FORMAT}"')
    if type(version := content.pop("version", None)) is not int or version not in (1, VERSION):
        raise InvalidProof(
            f"the file has version {repr(version)[:20]}, but this release reads versions 1 and {VERSION}"
        )
    recorded = content.pop("sha256", None)
    try:
        refuse_unrelated_fractions(json.dumps(content))
        saved = (version1 if version == 1 else version2).decode(content)
        inequalities = read_inequalities(saved.function_class, saved.parameters)
        refuse_long_work(saved.system, inequalities, saved.proof)
        refuse_extremes(saved.system, class_facts(saved.function_class, saved.parameters))
        changed = recorded != checksum(content)
        if changed or version == 1:  # the mathematics has the better reason, if it has one
            verify(saved.system, inequalities, saved.proof)
    except (ValueError, ZeroDivisionError) as error:  # such as a class that is empty
        raise InvalidProof(str(error)) from None
    if changed:
        raise InvalidProof("the file has been changed since it was saved: its sha256 does not match")
    return version1.with_its_constant(saved) if version == 1 else saved


def _without_repeats(pairs: list[tuple[str, object]]) -> dict[str, object]:
    """A reader might believe the first of two equal keys, while JSON takes the last."""
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key occurs twice")
    return found
