"""Names, opens and lists the files that an export keeps under its table's location."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

import pyarrow as pa
from pyarrow.fs import FileSelector
from pyiceberg.io.pyarrow import PyArrowFileIO
from pyiceberg.table import Table

DATA, METADATA = "data", "metadata"
# Other engines' searches for orphan files pass over names that begin with an underscore.
INDEXES = "_indexes"


class Storage:
    def __init__(self, table: Table) -> None:
        self.io = PyArrowFileIO(table.io.properties)
        self._location = table.location().rstrip("/")
        # A table that was renamed shares its location with the next to have its name.
        self._prefix = table.metadata.table_uuid.hex[:16]

    def path(self, folder: str, sequence_number: int, attempt: str, name: str) -> str:
        return f"{self._location}/{folder}/{self._prefix}-{sequence_number}-{attempt}-{name}"

    def index_path(self, data_path: str) -> str:
        return f"{self._location}/{INDEXES}/{stem(data_path)}.index"

    def open(self, path: str) -> pa.NativeFile:
        return self.io.new_input(path).open()

    def create(self, path: str) -> pa.NativeFile:
        return self.io.new_output(path).create(overwrite=True)

    def own_files(self) -> Iterator[tuple[str, int, str]]:
        """Each file that has a name from `path`, with its sequence number and its attempt."""
        scheme, netloc, root = self.io.parse_location(self._location, self.io.properties)
        filesystem = self.io.fs_by_scheme(scheme, netloc)
        for folder in (DATA, METADATA, INDEXES):
            selector = FileSelector(f"{root}/{folder}", allow_not_found=True)
            for file in filesystem.get_file_info(selector):
                if found := re.match(rf"{self._prefix}-(\d+)-(\w+)-", file.base_name):
                    yield f"{self._location}/{folder}/{file.base_name}", int(found[1]), found[2]


def stem(path: str) -> str:
    """A data file and its index have the same."""
    return PurePosixPath(path).stem
