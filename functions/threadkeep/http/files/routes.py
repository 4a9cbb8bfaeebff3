"""/files: upload a photo or a PDF, to attach it to a message."""

from datetime import datetime, timedelta
from typing import Literal
from urllib.parse import urljoin

from fastapi import APIRouter, Request
from pydantic import BaseModel, ConfigDict, Field

from threadkeep.files import limits, objects, records
from threadkeep.http.parameters import TheAccess, TheCaller, TheEngine
from threadkeep.http.problems import documented
from threadkeep.service import files

router = APIRouter(prefix="/files", tags=["files"])


class NewFile(BaseModel):
    model_config = ConfigDict(
        extra="forbid", json_schema_extra={"examples": [{"content_type": "image/jpeg", "size": 2_400_000}]}
    )

    content_type: str = Field(max_length=255, description=f"One of {', '.join(limits.FORMATS)}.")
    size: int = Field(ge=0, strict=True, description="In bytes, exactly. An empty file is refused.")
    filename: str | None = Field(None, max_length=255)


class Upload(BaseModel):
    method: Literal["PUT"] = "PUT"
    url: str = Field(description="Send the bytes here as the whole body, with no token.")
    headers: dict[str, str]
    expires_at: datetime


class FileFacts(BaseModel):
    id: str
    content_type: str
    size: int
    filename: str
    created_at: datetime


class CreatedFile(FileFacts):
    upload: Upload


class FileView(FileFacts):
    download_url: str | None = Field(description="Needs no token, and lasts 15 minutes. Null until attached.")


def absolute(request: Request, url: str | None) -> str | None:
    """A folder's URLs are on whichever address the client has used for the API."""
    return url and urljoin(str(request.base_url), url)


@router.post("", status_code=201, responses=documented(429))
def create_file(
    body: NewFile, request: Request, engine: TheEngine, caller: TheCaller, access: TheAccess
) -> CreatedFile:
    """Says where to upload. Then give `id` in the `files` of an ask, or in a message's content."""
    access.to_own_items("put", "files", value=body.model_dump())
    file = files.create(engine.backend, caller, body.content_type, body.size, body.filename)
    upload = {
        "url": absolute(request, objects.upload_url(engine.settings, file)),
        "headers": {"Content-Type": file.content_type},
        "expires_at": file.created_at + timedelta(seconds=objects.URL_SECONDS),
    }
    return CreatedFile.model_validate({**vars(file), "upload": upload})


@router.get("/{file_id}", responses=documented(404))
def get_file(
    file_id: str, request: Request, engine: TheEngine, caller: TheCaller, access: TheAccess
) -> FileView:
    access.to_own_items("get", "files", key=file_id)
    file = records.find(engine.db, caller.owner, file_id)
    url = absolute(request, objects.download_url(engine.settings, file))
    return FileView.model_validate({**vars(file), "download_url": url})


@router.delete("/{file_id}", status_code=204, responses=documented(404))
def delete_file(file_id: str, engine: TheEngine, caller: TheCaller, access: TheAccess) -> None:
    """Its threads go on, and their models are told that it is gone."""
    access.to_own_items("delete", "files", key=file_id)
    files.delete(engine.backend, caller, file_id)
