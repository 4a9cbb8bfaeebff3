"""An S3 bucket."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any

from threadkeep.aws.clients import client
from threadkeep.errors import Unavailable


class Bucket:
    def __init__(self, name: str) -> None:
        self._name = name

    def upload_url(self, key: str, content_type: str, size: int, seconds: int) -> str:
        """Both headers are signed, so S3 refuses any other value. It does not look at the bytes."""
        return self._signed("put_object", seconds, Key=key, ContentType=content_type, ContentLength=size)

    def download_url(self, key: str, content_type: str, disposition: str, seconds: int) -> str:
        headers = {"ResponseContentType": content_type, "ResponseContentDisposition": disposition}
        return self._signed("get_object", seconds, Key=key, ResponseCacheControl="private", **headers)

    def read(self, key: str, limit: int) -> bytes | None:
        with _calling(unless="NoSuchKey"):
            reply = client("s3").get_object(Bucket=self._name, Key=key)
            with closing(reply["Body"]) as body:
                # Only a read to the end notices a connection that broke early.
                return bytes(body.read(limit if reply["ContentLength"] > limit else None))
        return None

    def create(self, key: str, data: bytes, content_type: str) -> None:
        headers = {"ContentType": content_type, "ContentDisposition": "attachment", "IfNoneMatch": "*"}
        with _calling(unless="PreconditionFailed"):
            client("s3").put_object(Bucket=self._name, Key=key, Body=data, **headers)

    def delete(self, keys: list[str]) -> None:
        """Up to 1,000."""
        objects = {"Objects": [{"Key": key} for key in keys], "Quiet": True}
        with _calling():
            # S3 answers 200 even if it could delete none.
            if failed := client("s3").delete_objects(Bucket=self._name, Delete=objects).get("Errors"):
                raise _unavailable(failed[0].get("Code"))

    def _signed(self, operation: str, seconds: int, **params: Any) -> str:
        with _calling():
            return str(
                client("s3").generate_presigned_url(operation, {"Bucket": self._name, **params}, seconds)
            )


@contextmanager
def _calling(unless: str = "") -> Iterator[None]:
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except ClientError as error:
        if (code := error.response.get("Error", {}).get("Code")) != unless:
            raise _unavailable(code) from error
    except BotoCoreError as error:
        raise _unavailable(type(error).__name__) from error


def _unavailable(cause: object) -> Unavailable:
    return Unavailable(
        f"The storage for files failed ({cause}). Try again shortly.", code="files_unavailable"
    )
