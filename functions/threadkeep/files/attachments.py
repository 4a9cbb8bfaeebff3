"""Attaches files to a thread. The first time, a file is sealed: checked, and copied to where no upload reaches."""

from collections.abc import Sequence
from dataclasses import dataclass

from threadkeep.errors import Conflict, Invalid, NotFound
from threadkeep.files import limits, records
from threadkeep.files.objects import object_store, sealed_key, upload_key
from threadkeep.files.records import FileRecord
from threadkeep.files.references import MAX_PER_INPUT
from threadkeep.jobs.backend import Backend
from threadkeep.settings import MAX_FILE_BYTES
from threadkeep.storage.database import Statement

_LOOK_UP = f"""
SELECT {records.COLUMNS}, refused FROM unnest(%(ids)s::text[]) file_id
LEFT JOIN (SELECT * FROM threadkeep.files WHERE owner = %(owner)s) own USING (file_id)
LEFT JOIN (SELECT * FROM threadkeep.attachments WHERE thread_key = %(key)s) here USING (file_id)
"""
_SEALED = f"""
UPDATE threadkeep.files SET sealed = true, content_type = %(content_type)s, filename = %(filename)s
WHERE file_id = %(id)s RETURNING {records.COLUMNS}
"""
# The lock keeps the file from going with its last other thread. One that has just gone is treated as any deleted file.
_ATTACH = """
INSERT INTO threadkeep.attachments (thread_key, file_id)
SELECT thread_key, file_id FROM threadkeep.threads t JOIN threadkeep.files f USING (owner)
WHERE thread_key = %(key)s AND file_id = ANY(%(ids)s) FOR KEY SHARE OF t, f
ON CONFLICT DO NOTHING
"""
_MARK = """
UPDATE threadkeep.attachments SET refused = %(refused)s WHERE thread_key = %(key)s AND file_id = ANY(%(ids)s)
"""


@dataclass(frozen=True)
class Attachment:
    """What an id means to one thread. There is no `file` if it is gone, or is someone else's."""

    file: FileRecord | None
    attached: bool
    refused: bool


@dataclass(frozen=True)
class Attachments:
    """Those of one thread, which need not exist yet."""

    backend: Backend
    owner: str
    thread_key: str

    def look_up(self, ids: Sequence[str]) -> dict[str, Attachment]:
        found = {}
        for row in self.backend.db.rows(_LOOK_UP, ids=list(ids), owner=self.owner, key=self.thread_key):
            refused = row.pop("refused")
            file = FileRecord(**row) if row["content_type"] else None
            found[row["id"]] = Attachment(file, refused is not None, bool(refused))
        return found

    def admit(self, ids: Sequence[str]) -> list[Statement]:
        """Raises unless an input may bring these. The statements go in the batch that stores it.

        Those that the thread has already always pass, since a client may send the whole conversation again.
        """
        known = self.look_up(ids)
        new = [each for each in ids if not known[each].attached]
        declared = [_require(each, known[each]) for each in new]
        check_together(declared)
        # Again, since a photo may have turned out to be a PDF.
        check_together([seal(self.backend, each) for each in declared])
        return [self._attaching(new)]

    def attach(self, file_id: str, known: Attachment) -> FileRecord:
        """For an id that reached the graph by another way than its input."""
        file = _require(file_id, known)
        if not known.attached:
            file = seal(self.backend, file)
            self.backend.db.batch(self._attaching([file_id]))
        return file

    def read(self, file: FileRecord) -> bytes:
        data = object_store(self.backend.settings).read(sealed_key(file.id), file.size)
        if data is None:
            raise NotFound(f"The file {file.id} is no longer in storage.", code="file_not_found")
        return data

    def mark(self, ids: Sequence[str], *, refused: bool) -> None:
        self.backend.db.rows(_MARK, key=self.thread_key, ids=list(ids), refused=refused)

    def _attaching(self, ids: Sequence[str]) -> Statement:
        return Statement(_ATTACH, {"key": self.thread_key, "ids": list(ids)})


def check_together(files: Sequence[FileRecord]) -> None:
    if len(files) > MAX_PER_INPUT or not limits.fit_one_request(files):
        raise Invalid(
            f"One message may bring {MAX_PER_INPUT} files, with at most {limits.MAX_PDFS} PDFs and "
            f"{MAX_FILE_BYTES:,} bytes in all. Send the rest in another.",
            code="too_many_files",
        )


def seal(backend: Backend, file: FileRecord) -> FileRecord:
    """An upload's URL works any number of times, so it is the very bytes that were checked that are stored."""
    if file.sealed:
        return file
    store = object_store(backend.settings)
    data = store.read(upload_key(file.id), file.size + 1)
    if data is None:
        raise Conflict(
            f"{file.filename} has not been uploaded. Finish the PUT to its `upload.url`, then send this again.",
            code="file_not_uploaded",
            file_id=file.id,
        )
    if fault := limits.fault_in(data, file.size):
        raise Invalid(f"{file.filename} cannot be used. {fault}", code="invalid_file", file_id=file.id)
    store.create(sealed_key(file.id), data, limits.real_type(data) or file.content_type)
    # Of two requests that race, the first one's bytes stay, and so it is those that give the type.
    if content_type := limits.real_type(store.read(sealed_key(file.id), limits.HEAD_BYTES) or b""):
        filename = _renamed(file, content_type)
        if row := backend.db.row(_SEALED, id=file.id, content_type=content_type, filename=filename):
            return FileRecord(**row)
    raise records.missing(file.id)


def _renamed(file: FileRecord, content_type: str) -> str:
    """A name always ends as its type does."""
    if content_type == file.content_type:
        return file.filename
    return file.filename.rpartition(".")[0] + limits.FORMATS[content_type].extension


def _require(file_id: str, known: Attachment) -> FileRecord:
    if known.file is None:
        raise records.missing(file_id)
    return known.file
