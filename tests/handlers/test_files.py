from tests.support.files import PNG, holds
from tests.support.model import call
from tests.support.waiting import eventually


def test_a_photo_in_s3_is_seen_after_a_pause_in_other_processes_and_erased_by_the_worker(deploy, aws, model):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="handlers")
    stack = deploy(forked=True, files_bucket="handlers")
    alice = stack.client()
    model.script(call("transfer", to="Sam", amount=5))
    paused = alice.ask("Pay this bill", files=[alice.upload(PNG + bytes(3_000_000))])
    stack.settle()
    stack.retire_all()

    assert alice.decide(paused, "approve")["status"] == "success"
    assert [holds(each, PNG[:3000]) for each in model.requests] == [True, True]
    assert s3.list_objects_v2(Bucket="handlers")["KeyCount"] == 2
    assert alice.delete("/me").status_code == 204
    eventually(lambda: s3.list_objects_v2(Bucket="handlers")["KeyCount"] == 0)
