"""A multipart body, parsed into files as it arrives.

python-multipart's own form parser never closes a part that was cut short, whose disk space would
then be held until the next garbage collection.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from foldwise.errors import InvalidInput


class Form(ExitStack):
    _file: BinaryIO
    _name: str

    def __init__(self, content_type: str, names: tuple[str, ...], folder: Path) -> None:
        super().__init__()
        self.parts: dict[str, Path] = {}  # Those that arrived whole.
        self._names, self._folder = names, folder
        self._header, self._value, self._label = bytearray(), bytearray(), b""
        self._boundary = parse_options_header(content_type)[1].get(b"boundary")
        self._parser: MultipartParser | None = None

    def write(self, chunks: list[bytes]) -> None:
        try:
            self._parser = self._parser or self._new_parser()
            self._parser.write(b"".join(chunks))
        except FormParserError as error:
            detail = f"The multipart body cannot be read: {error!s:.200}"
            raise InvalidInput("invalid_form", detail) from error

    def _new_parser(self) -> MultipartParser:
        if not self._boundary:
            raise FormParserError("its Content-Type names no boundary.")
        return MultipartParser(
            self._boundary,
            {
                "on_header_field": lambda data, start, end: self._header.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_part,
                "on_part_data": self._add_to_part,
                "on_part_end": self._end_part,
            },
        )

    def _end_header(self) -> None:
        if self._header.lower() == b"content-disposition":
            self._label = parse_options_header(bytes(self._value))[1].get(b"name", b"")
        self._header.clear()
        self._value.clear()

    def _begin_part(self) -> None:
        self._name, self._label = self._label.decode(errors="replace"), b""
        if self._name not in self._names or self._name in self.parts:
            raise InvalidInput(
                "invalid_form",
                f'The form has an unexpected part "{self._name:.80}". Send '
                f"{' and '.join(self._names)}, once. Options such as types go in the query.",
            )
        self._file = self.enter_context((self._folder / self._name).open("wb"))

    def _add_to_part(self, data: bytes, start: int, end: int) -> None:
        self._file.write(memoryview(data)[start:end])

    def _end_part(self) -> None:
        self.parts[self._name] = self._folder / self._name
