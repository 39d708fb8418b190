"""Fetch and verify the files that `mirrors.tsv` pins.

A checksum is of a file's content once unpacked, so it holds however a copy is compressed.
"""

import csv
import gzip
import hashlib
import lzma
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from tocsin.errors import InputError
from tocsin.evaluation.datasets import Folder, data_folder, find
from tocsin.files import replacing, temporary_folder
from tocsin.flows._streams import Stored, UnreadableError

MIRRORS = Path(__file__).with_name("mirrors.tsv")
_TIMEOUT = 60  # seconds of silence


@dataclass(frozen=True)
class Pinned:
    file: str  # inside the data folder
    size: int  # unpacked
    sha256: str
    address: str
    member: str | None  # where the address is of a zip archive

    def path(self, data: Folder = None) -> Path:
        """Where the file is or belongs. One that the user has unpacked counts too."""
        path = data_folder(data) / self.file
        unpacked = path.with_suffix("")
        return unpacked if unpacked.is_file() and not path.exists() else path

    def state(self, data: Folder = None) -> str:
        """One of "ok", "missing" and "damaged"."""
        if not self.path(data).is_file():
            return "missing"
        return "ok" if self._content(self.path(data)) is not None else "damaged"

    def download(self, data: Folder = None, mirror: str | None = None) -> None:
        """Fetch the file, from `mirror` if one is given. Only a sound copy is kept."""
        import pooch

        address = f"{mirror.rstrip('/')}/{quote(self.file)}" if mirror else self.address
        if not address.startswith(("http://", "https://")):
            raise InputError(f"{mirror}: not an http or https address")
        path = data_folder(data) / self.file
        path.parent.mkdir(parents=True, exist_ok=True)
        with temporary_folder() as folder:
            fetched = Path(folder, "download")
            try:
                pooch.HTTPDownloader(timeout=_TIMEOUT, chunk_size=1 << 16)(address, fetched, None)
            except (OSError, ValueError) as error:
                status = getattr(getattr(error, "response", None), "status_code", None)
                cause = f"HTTP status {status}" if status else type(error).__name__
                raise InputError(f"{address}: cannot be fetched ({cause})") from None
            content = self._content(fetched)
        if content is None:
            raise InputError(f"{address}: does not match its checksum, so it was not kept")
        with replacing(path) as draft:
            is_xz = path.suffix == ".xz"
            draft.write_bytes(
                lzma.compress(content, preset=1) if is_xz else gzip.compress(content, 6, mtime=0)
            )

    def _content(self, path: Path) -> bytes | None:
        """The unpacked bytes, if they are the right ones."""
        try:
            if self.member and zipfile.is_zipfile(path):
                with zipfile.ZipFile(path) as archive, archive.open(self.member) as member:
                    content = member.read(self.size + 1)
            else:
                with Stored(path).open() as stream:
                    content = stream.peek(self.size + 1)
                    stream.read(len(content))
                    stream.read(1)  # raises if the file's end is damaged
        except (UnreadableError, OSError, EOFError, KeyError, zipfile.BadZipFile, zlib.error):
            return None
        return content if hashlib.sha256(content).hexdigest() == self.sha256 else None


def pinned(name: str) -> list[Pinned]:
    """The files of a data set that can be downloaded, which may be a sample of it or none."""
    folder = find(name).folder
    with MIRRORS.open(encoding="utf-8", newline="") as file:
        return [
            Pinned(row["file"], int(row["bytes"]), row["sha256"], row["address"], row["member"])
            for row in csv.DictReader(file, delimiter="\t")
            if row["file"].startswith(f"{folder}/")
        ]
