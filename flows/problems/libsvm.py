"""Reading the LIBSVM format: on each line a label, then index:value pairs."""

import bz2
import gzip
import io
import lzma
import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import numpy as np
from scipy.sparse import csr_matrix

_OPENERS: dict[str, Callable[..., IO]] = {".bz2": bz2.open, ".gz": gzip.open, ".xz": lzma.open}


def read_libsvm(path: str | os.PathLike[str]) -> tuple[csr_matrix, np.ndarray]:
    """The features as a SciPy CSR matrix, and the labels. Indices count from 1, unless the file uses 0."""
    path = Path(path)
    with _OPENERS.get(path.suffix, open)(path, "rt", encoding="utf-8-sig") as file:
        try:
            lines = file.readlines()
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from error
        except EOFError as error:
            raise ValueError(f"{path} is truncated: its compressed data ends early; fetch or copy it again") from error
        except (OSError, zlib.error, lzma.LZMAError) as error:
            raise ValueError(f"{path} is damaged, or is no {path.suffix} file ({error}); fetch it again") from error
    try:
        features, labels = _parse(lines)
    except (ValueError, OverflowError):
        raise ValueError(f"{path}, {_first_fault(lines)}") from None
    if not labels.size:
        raise ValueError(f"{path} holds no rows of data")
    return features, labels


def _parse(lines: list[str]) -> tuple[csr_matrix, np.ndarray]:
    try:
        from sklearn.datasets import load_svmlight_file
    except ImportError as error:
        raise ImportError("reading LIBSVM files needs scikit-learn: pip install 'lyapflow[libsvm]'") from error
    return load_svmlight_file(io.BytesIO("".join(lines).encode()))


def _first_fault(lines: list[str]) -> str:
    """The parser names no line, so bisect for it."""
    start, end, reason = 0, len(lines), ""
    while start < end:
        middle = (start + end + 1) // 2
        try:
            _parse(lines[start:middle])
            start = middle
        except (ValueError, OverflowError) as error:
            too_large = isinstance(error, OverflowError)
            reason = "an index is too large; renumber the features from 1" if too_large else str(error)[:120]
            if middle == start + 1:
                break
            end = middle
    return (
        f"line {start + 1}: cannot read {lines[start].strip()[:60]!r} ({reason}). "
        "A line is a number as label, then index:value pairs in rising order, as in '+1 3:0.5 7:1'"
    )
