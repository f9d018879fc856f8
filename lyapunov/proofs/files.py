"""Proofs on disk."""

import hashlib
import json
import math
import os
import re
import uuid
from pathlib import Path
from typing import Any

from ..classes import FunctionClass
from . import schema
from .members import read_inequalities
from .notation import MAX_DIGITS
from .statement import Proof, System
from .verifier import InvalidProof, verify

FORMAT, VERSION = "lyapflow proof", 1
MAX_BYTES = 2_000_000
MAX_DENOMINATOR_DIGITS = 2000


def checksum(content: dict[str, Any]) -> str:
    """Of the content, not of its layout. It shows an edit that happens to leave a true proof."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def write(path: str | os.PathLike[str], system: System, function_class: FunctionClass, proof: Proof) -> None:
    content = schema.encode(system, function_class, proof)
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


def read(path: str | os.PathLike[str]) -> tuple[System, FunctionClass, Proof]:
    with Path(path).open("rb") as file:
        return _parse(file.read(MAX_BYTES + 1))


def _parse(data: bytes) -> tuple[System, FunctionClass, Proof]:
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
    if (version := content.pop("version", None)) != VERSION or version is True:
        raise InvalidProof(f"the file has version {repr(version)[:20]}, but this release reads version {VERSION}")
    recorded = content.pop("sha256", None)
    try:
        _refuse_unrelated_fractions(json.dumps(content))
        system, function_class, proof = schema.decode(content)
        if recorded != checksum(content):  # the mathematics has the better reason, if it has one
            verify(system, read_inequalities(function_class), proof)
            raise InvalidProof("the file has been changed since it was saved: its sha256 does not match")
    except ValueError as error:  # such as a class that is empty
        raise InvalidProof(str(error)) from None
    return system, function_class, proof


def _refuse_unrelated_fractions(text: str) -> None:
    """Exact arithmetic slows with the common denominator, which a small file can make enormous."""
    common, limit = 1, 10**MAX_DENOMINATOR_DIGITS
    for digits in set(re.findall(f"/([0-9]{{1,{MAX_DIGITS}}})", text)):
        if (common := math.lcm(common, int(digits) or 1)) > limit:
            raise InvalidProof(f"the fractions have a common denominator of more than {MAX_DENOMINATOR_DIGITS} digits")


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A reader might believe the first of two equal keys, while JSON takes the last."""
    found = dict(pairs)
    if len(found) < len(pairs):
        raise ValueError("a key occurs twice")
    return found
