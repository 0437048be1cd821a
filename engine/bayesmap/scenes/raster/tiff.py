"""Plain local GeoTIFFs, read without GDAL.

GDAL undoes the predictor a sample at a time and copies each block three times, which is a quarter
of a DEFLATE read and most of an uncompressed one. Here a block goes from the decompressor to its
place through one vectorised kernel. Any layout that is not plain is left to GDAL.
"""

from __future__ import annotations

import logging
import math
import os
import threading
import zlib
from collections.abc import Iterator, Sequence
from functools import partial
from io import FileIO
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from rasterio.windows import Window

from bayesmap.errors import WorkError
from bayesmap.scenes.raster.blocks import SLIVER_ROWS, shared_blocks
from bayesmap_kernels.unpack import padding, unpack

_RAW, _DEFLATE = 1, (8, 32946)
_DECODERS = {5: "lzw_decode", 50000: "zstd_decode"} | dict.fromkeys(_DEFLATE, "deflate_decode")
_HORIZONTAL, _FLOATING = 2, 3
_PIECE_BYTES = 512 << 10
"""Thin strips are gathered, and raw blocks split, into pieces that fit the second-level cache."""
_KEPT_BYTES = 32 << 20
_scratch = threading.local()
_parsing = threading.Lock()


def open_tiff(path: str, shape: tuple[int, int], dtypes: Sequence[np.dtype]) -> TiffReader | None:
    """A reader, if the layout is one that it supports and agrees with what GDAL found."""
    if not hasattr(os, "preadv"):
        return None
    log = logging.getLogger("tifffile")  # it remarks on tags that are no concern of ours
    with _parsing:
        was_disabled, log.disabled = log.disabled, True
        try:
            with tifffile.TiffFile(path) as file:
                page = file.pages.first
                is_plain = file.byteorder == "<" and _is_plain(page, shape, dtypes)
                return TiffReader(path, page) if is_plain else None
        except (OSError, ValueError):
            return None
        finally:
            log.disabled = was_disabled


def _is_plain(page: Any, shape: tuple[int, int], dtypes: Sequence[np.dtype]) -> bool:
    found = (page.imagelength, page.imagewidth), page.samplesperpixel, page.dtype
    return (
        found == (shape, len(dtypes), dtypes[0])
        and page.bitspersample == 8 * dtypes[0].itemsize
        and (page.compression == _RAW or page.compression in _DECODERS)
        and (page.predictor <= _HORIZONTAL or (page.predictor, dtypes[0].kind) == (_FLOATING, "f"))
        and page.photometric <= 3  # grey, RGB or palette; GDAL converts the others
        and page.fillorder == page.imagedepth == 1
        and all(page.dataoffsets)  # GDAL makes up the blocks that a sparse file leaves out
        and all(page.databytecounts)
    )


class TiffReader:
    """Decodes windows of one GeoTIFF. Threads may share it."""

    def __init__(self, path: str, page: Any) -> None:
        self._path, self._height, self._dtype = path, page.imagelength, page.dtype
        self.block_shape: tuple[int, int] = (
            (page.tilelength, page.tilewidth)
            if page.is_tiled
            else (min(page.rowsperstrip, page.imagelength), page.imagewidth)
        )
        self._compression = int(page.compression)
        self._predictor = 1 if self._compression == _RAW else int(page.predictor)
        self._samples = page.samplesperpixel if page.planarconfig == 1 else 1
        self._row_bytes = self.block_shape[1] * self._samples * self._dtype.itemsize
        counts = (
            page.samplesperpixel // self._samples,
            math.ceil(page.imagelength / self.block_shape[0]),
            math.ceil(page.imagewidth / self.block_shape[1]),
        )
        self._offsets = np.array(page.dataoffsets, np.int64).reshape(counts)
        self._sizes = np.array(page.databytecounts, np.int64).reshape(counts)
        # A huge block is shared as it comes from the decompressor, which spares a copy of it.
        self.shares_blocks = self.block_shape[0] * self._row_bytes > _KEPT_BYTES
        self._owners = [object() for _ in self._offsets]
        self._file = FileIO(path)
        self._length = os.fstat(self._file.fileno()).st_size

    def close(self) -> None:
        self._file.close()
        if self.shares_blocks:
            for owner in self._owners:
                shared_blocks.discard(owner)

    def reads_cheaply(self, window: Window) -> bool:
        """Whether the window can be read without decoding the whole of its blocks."""
        return self._compression == _RAW or self._is_sliver(window.row_off, window.height)

    def _is_sliver(self, top: int, rows: int) -> bool:
        # zlib can stop part way, which libdeflate cannot, but is half as fast.
        depth, height = top % self.block_shape[0] + rows, self.block_shape[0]
        return self._compression in _DEFLATE and depth <= SLIVER_ROWS <= height // 8

    def read(self, indexes: Sequence[int], window: Window, out: np.ndarray) -> None:
        if out.dtype != self._dtype:
            stored = np.empty(out.shape, self._dtype)
            self.read(indexes, window, stored)
            out[...] = stored
            return
        bands = np.array(indexes, np.intp) - 1
        try:
            if self._samples > 1:
                self._read_plane(0, bands, window, out)
            else:
                for at, plane in enumerate(bands):
                    self._read_plane(plane, np.zeros(1, np.intp), window, out[at : at + 1])
        except (OSError, RuntimeError, zlib.error) as error:  # imagecodecs raises RuntimeErrors
            message = f"Cannot read {self._path}: {error}. It may be truncated or damaged."
            raise WorkError(message) from None

    def _read_plane(self, plane: int, bands: np.ndarray, window: Window, out: np.ndarray) -> None:
        (top, bottom), (left, right) = window.toranges()
        width = self.block_shape[1]
        pieces = self._raw_pieces if self._compression == _RAW else self._decoded_pieces
        for start in range(left - left % width, right, width):
            first = max(start, left)
            columns = out[:, :, first - left : min(start + width, right) - left]
            for row, rows, piece in pieces(plane, start // width, top, bottom):
                if self._predictor == _FLOATING:
                    piece = self._without_float_predictor(piece, rows)
                target = columns[:, row - top : row - top + rows]
                predicted = self._predictor == _HORIZONTAL
                unpack(piece, (width, self._samples), first - start, bands, predicted, target)

    def _raw_pieces(
        self, plane: int, column: int, top: int, bottom: int
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        """Runs of rows that follow each other in the file: first row, count and bytes."""
        blocks, depths = np.divmod(np.arange(top, bottom), self.block_shape[0])
        if ((depths + 1) * self._row_bytes > self._sizes[plane, blocks, column]).any():
            raise OSError("a block is shorter than its pixels")
        offsets = self._offsets[plane, blocks, column] + depths * self._row_bytes
        breaks = (np.flatnonzero(np.diff(offsets) != self._row_bytes) + 1).tolist()
        step = max(_PIECE_BYTES // self._row_bytes, 1)
        for start, end in zip([0, *breaks], [*breaks, bottom - top], strict=True):
            for row in range(start, end, step):
                rows = min(step, end - row)
                piece = self._room("decoded", rows)
                self._fetch(offsets[row], piece[: rows * self._row_bytes])
                yield top + row, rows, piece

    def _decoded_pieces(
        self, plane: int, column: int, top: int, bottom: int
    ) -> Iterator[tuple[int, int, np.ndarray]]:
        height = self.block_shape[0]
        if self._is_sliver(top, bottom - top):
            yield top, bottom - top, self._sliver((plane, top // height, column), top, bottom)
            return
        block_bytes = height * self._row_bytes
        step = max(_PIECE_BYTES // block_bytes, 1) * height
        for start in range(top - top % height, bottom, step):
            first, end = max(start, top), min(start + step, bottom)
            blocks = range(start // height, math.ceil(end / height))
            decode = partial(self._decoded, plane, blocks, column)
            if self.shares_blocks:
                key = self._owners[plane], start, column
                piece = shared_blocks.take(key, decode, block_bytes, area=1, taken=0)
            else:
                piece = decode()
            yield first, end - first, piece[(first - start) * self._row_bytes :]

    def _decoded(self, plane: int, blocks: range, column: int) -> np.ndarray:
        height = self.block_shape[0]
        block_bytes = height * self._row_bytes
        decode = getattr(imagecodecs, _DECODERS[self._compression])
        piece = self._room("decoded", len(blocks) * height)
        for at, stored in enumerate(self._stored(plane, blocks, column)):
            decoded = decode(stored, out=piece[at * block_bytes : (at + 1) * block_bytes])
            if len(decoded) < min(height, self._height - blocks[at] * height) * self._row_bytes:
                raise OSError("a block is shorter than its pixels")
        return piece

    def _stored(self, plane: int, blocks: range, column: int) -> Iterator[np.ndarray]:
        """The blocks' compressed bytes, in one read where they lie together."""
        offsets = self._offsets[plane, blocks.start : blocks.stop, column].tolist()
        sizes = self._sizes[plane, blocks.start : blocks.stop, column].tolist()
        spans = [(offset, offset + size) for offset, size in zip(offsets, sizes, strict=True)]
        start, end = min(offsets), max(end for _, end in spans)
        if end - start <= 2 * sum(sizes):
            stored = self._load(start, end)
            yield from (stored[first - start : last - start] for first, last in spans)
        else:
            yield from (self._load(*span) for span in spans)

    def _sliver(self, block: tuple[int, int, int], top: int, bottom: int) -> np.ndarray:
        skipped = top % self.block_shape[0] * self._row_bytes
        needed = skipped + (bottom - top) * self._row_bytes
        start, size = int(self._offsets[block]), int(self._sizes[block])
        for length in (min(size, 2 * needed + 1024), size):
            decoded = zlib.decompressobj().decompress(
                self._load(start, start + length).data, needed
            )
            if len(decoded) == needed:
                piece = self._room("decoded", bottom - top)
                piece[: needed - skipped] = np.frombuffer(decoded, np.uint8, offset=skipped)
                return piece
        raise OSError("a block is shorter than its pixels")

    def _without_float_predictor(self, piece: np.ndarray, rows: int) -> np.ndarray:
        plain = self._room("floats", rows)
        source, target = (
            part[: rows * self._row_bytes].view(self._dtype).reshape(rows, -1, self._samples)
            for part in (piece, plain)
        )
        imagecodecs.floatpred_decode(source, axis=-2, out=target)
        return plain

    def _load(self, start: int, end: int) -> np.ndarray:
        if end > self._length:
            raise OSError(f"a block ends at byte {end}, past the end of the file")
        return self._fetch(start, _buffer("stored", end - start))

    def _fetch(self, offset: int, into: np.ndarray) -> np.ndarray:
        done = 0
        while done < len(into):  # one call reads at most 2 GiB
            if not (count := os.preadv(self._file.fileno(), [into[done:].data], offset + done)):
                raise OSError(
                    f"a block ends at byte {offset + len(into)}, past the end of the file"
                )
            done += count
        return into

    def _room(self, purpose: str, rows: int) -> np.ndarray:
        size = rows * self._row_bytes + padding(self._samples, self._dtype.itemsize)
        return _buffer(purpose, size)


def _buffer(purpose: str, size: int) -> np.ndarray:
    """A buffer that this thread reuses: fresh memory would cost a page fault for every 4 KiB."""
    if size > _KEPT_BYTES:
        return np.empty(size, np.uint8)
    if len(getattr(_scratch, purpose, ())) < size:
        setattr(_scratch, purpose, np.empty(size + size // 4, np.uint8))
    return getattr(_scratch, purpose)[:size]
