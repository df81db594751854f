"""From a stream of bytes to chunks of whole lines."""

import codecs
import io
import re
from collections.abc import Buffer
from dataclasses import dataclass
from typing import IO

from logitserve.exceptions import InputError, LimitExceededError, Problem, UnsupportedFormatError
from logitserve.messages import Message, Option
from logitserve.tables.limits import MAX_LINE_LENGTH, Limits

ENCODING_SAMPLE_SIZE = 4 << 20

_UNICODE = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
_CODE_PAGES = [*(f"cp{number}" for number in (*range(1250, 1258), 874, 932, 949)), "gb18030", "big5"]
_NON_ASCII_WORD = re.compile(r"[^\W\d]{0,20}[^\x00-\x7f][^\W\d]{0,20}")


class RewoundStream(io.RawIOBase):
    """A stream with its first bytes put back: a pipe cannot seek. With `limits`, it counts what is read."""

    def __init__(self, start: bytes, rest: IO[bytes], limits: Limits | None = None) -> None:
        self._start, self._rest, self._limits = io.BytesIO(start), rest, limits
        self._byte_count = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        data = self._start.read(len(view)) or self._rest.read(len(view))
        view[: len(data)] = data
        self._byte_count += len(data)
        if self._limits:
            self._limits.check_size(self._byte_count)
        return len(data)


def detect_encoding(sample: bytes, source: str) -> str:
    """Unicode, or cp1252 where it is plausible. Other code pages cannot be told apart safely."""
    unsupported = UnsupportedFormatError(f"{source} is neither text nor a workbook nor Parquet. Save the table as CSV.")
    if sample.startswith(b"%PDF-"):
        raise unsupported
    if sample.isascii() and b"\0" not in sample:  # There is nothing to detect, so chardet is not even imported.
        return "utf-8"
    import chardet

    found = chardet.detect_all(
        sample, ignore_threshold=True, max_bytes=len(sample) + 1, include_encodings=_UNICODE + _CODE_PAGES
    )
    confidences = {codecs.lookup(each["encoding"]).name: each["confidence"] for each in found if each["encoding"]}
    if not confidences:
        raise unsupported
    best = next(iter(confidences))
    if best in _UNICODE:
        return "utf-8" if best == "ascii" else best
    if confidences.get("cp1252", -1) >= confidences[best] / 2:
        return "cp1252"
    word = _NON_ASCII_WORD.search(sample.decode(best, "replace"))
    example = word[0] if word else ""
    message = Message(
        t'{source} is not Unicode, and its encoding is ambiguous. If it holds "{example}", pass '
        t"{Option('encoding', best)}. Otherwise name another encoding, such as cp1252, or save it as UTF-8."
    )
    raise InputError(Problem(message, "ambiguous_encoding", context={"encoding": best, "example": example}))


@dataclass(frozen=True)
class TextReader:
    stream: IO[str]
    source: str
    encoding: str

    @classmethod
    def open(cls, file: IO[bytes], source: str, encoding: str) -> TextReader:
        try:
            return cls(io.TextIOWrapper(file, encoding, newline=""), source, encoding)
        except LookupError, ValueError:
            raise InputError(t"{Option('encoding', encoding)} is no text encoding. Try utf-8 or cp1252.") from None

    def read_lines(self, min_length: int = 0) -> str:
        """`min_length` characters, and the rest of that line."""
        try:
            body, tail = self.stream.read(min_length), self.stream.readline(MAX_LINE_LENGTH)
            text = body + tail
            if not text.isascii():
                text.encode()  # Some codecs, such as utf-7, can produce lone surrogates.
        except UnicodeError:
            option = Option("encoding", "utf-8" if self.encoding == "cp1252" else "cp1252")
            raise InputError(
                t"{self.source} is not {self.encoding} text throughout. Name its encoding, as in {option}."
            ) from None
        if len(tail) >= MAX_LINE_LENGTH:
            raise LimitExceededError(f"{self.source} has a line of over {MAX_LINE_LENGTH:,} characters.")
        if "\0" in text:
            raise InputError(t"{self.source} holds a NUL character. Remove it, or check {Option('encoding')}.")
        return text
