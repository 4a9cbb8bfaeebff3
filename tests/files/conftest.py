from uuid import uuid4

import pytest


class Stored:
    """The settings for one place to keep files, and the keys that are there."""

    def __init__(self, settings, keys):
        self.settings, self.objects = settings, keys


@pytest.fixture
def folder(tmp_path):
    def keys():
        return sorted(str(each.relative_to(tmp_path)) for each in tmp_path.glob("*/tkf_*"))

    return Stored({"files_folder": tmp_path}, keys)


@pytest.fixture
def bucket(aws):
    s3, name = aws.client("s3"), f"files-{uuid4().hex}"
    s3.create_bucket(Bucket=name)

    def keys():
        return sorted(each["Key"] for each in s3.list_objects_v2(Bucket=name).get("Contents", []))

    return Stored({"files_bucket": name}, keys)


@pytest.fixture(params=["folder", "bucket"])
def stored(request):
    return request.getfixturevalue(request.param)
