"""MinIO, driven with boto3."""

import gzip
import io
import os
from typing import Any

import boto3
import requests
from botocore.config import Config
from scenario import DIRECT, FRONT, MB, Operation, Step, digest, in_turn, noise, observe, toggle, twice

ROOT = {
    "aws_access_key_id": os.environ["MINIO_ROOT_USER"],
    "aws_secret_access_key": os.environ["MINIO_ROOT_PASSWORD"],
}
ROLE = {"RoleArn": "arn:aws:iam::123456789012:role/any", "RoleSessionName": "bob"}
BUCKET = "files"
VOLATILE = {"LastModified", "CreationDate", "UploadId", "VersionId", "Credentials"}


def connect(service: str, url: str, credentials: dict[str, str] = ROOT) -> Any:
    # One attempt, so that the SDK's own retry hides no failure.
    config = Config(
        signature_version="s3v4" if service == "s3" else "v4",
        retries={"total_max_attempts": 1},
        read_timeout=20,
    )
    return boto3.client(service, endpoint_url=url, region_name="us-east-1", config=config, **credentials)


def second_user() -> Any:
    granted = connect("sts", DIRECT).assume_role(**ROLE)["Credentials"]
    credentials = {
        "aws_access_key_id": granted["AccessKeyId"],
        "aws_secret_access_key": granted["SecretAccessKey"],
        "aws_session_token": granted["SessionToken"],
    }
    return connect("s3", FRONT, credentials)


owner, alice, bob, sts = connect("s3", DIRECT), connect("s3", FRONT), second_user(), connect("sts", FRONT)


def stable(value: Any, name: str = "") -> object:
    if name in VOLATILE:
        return "…"
    if name == "ResponseMetadata":
        return {"status": value["HTTPStatusCode"]}
    if name == "Body":
        return digest(value.read())
    if isinstance(value, dict):
        return {key: stable(member, key) for key, member in value.items()}
    if isinstance(value, list):
        return [stable(item) for item in value]
    return value.replace(FRONT, "") if isinstance(value, str) else value


def call(method: Any, bucket: str = BUCKET, **arguments: object) -> Step:
    return lambda: stable(method(Bucket=bucket, **arguments))


def put(key: str, body: bytes, client: Any = alice, **arguments: object) -> Step:
    return call(client.put_object, Key=key, Body=body, **arguments)


def stored(key: str) -> Step:
    def read() -> object:
        try:
            return call(owner.get_object, Key=key)()
        except owner.exceptions.NoSuchKey:
            return None

    return read


def versions() -> int:
    return len(owner.list_object_versions(Bucket="history").get("Versions", []))


def copy(source: str) -> Step:
    return call(alice.copy_object, Key="current", CopySource=f"{BUCKET}/seed/{source}")


def tag(value: str) -> Step:
    return call(
        alice.put_object_tagging, Key="seed/a", Tagging={"TagSet": [{"Key": "stage", "Value": value}]}
    )


def upload_in_parts() -> object:
    target = {"Bucket": BUCKET, "Key": "parts"}
    target["UploadId"] = alice.create_multipart_upload(**target)["UploadId"]
    parts = [
        {
            "PartNumber": number,
            "ETag": alice.upload_part(**target, PartNumber=number, Body=noise(5 * MB))["ETag"],
        }
        for number in [1, 2]
    ]
    return stable(alice.complete_multipart_upload(**target, MultipartUpload={"Parts": parts}))


def put_with_trailer() -> object:
    def move_checksum(context: dict[str, Any], **_: object) -> None:
        context["checksum"]["request_algorithm"]["in"] = "trailer"

    # boto3 sends every upload so over https, and there is no certificate here.
    client = connect("s3", FRONT)
    client.meta.events.register("before-call.s3.PutObject", move_checksum)
    sent: list[object] = []
    client.meta.events.register(
        "before-send", lambda request, **_: sent.append(request.headers["Content-Encoding"].decode())
    )
    return [put("trailer", noise(MB), client)(), sent]


def begin_abort_begin() -> object:
    target = {"Bucket": BUCKET, "Key": "resumed"}
    upload = alice.create_multipart_upload(**target)["UploadId"]
    return stable(
        [alice.abort_multipart_upload(**target, UploadId=upload), alice.create_multipart_upload(**target)]
    )


def plain(response: requests.Response) -> object:
    location = stable(response.headers.get("Location"))
    return {"status": response.status_code, "location": location, "body": digest(response.content)}


def presigned(method: str, key: str, body: bytes | None = None) -> Step:
    url = alice.generate_presigned_url(f"{method}_object", {"Bucket": BUCKET, "Key": key})
    return lambda: plain(requests.request(method, url, data=body, timeout=20))


def post_form() -> object:
    form = alice.generate_presigned_post(BUCKET, "form")
    return plain(requests.post(form["url"], data=form["fields"], files={"file": b"from a page"}, timeout=20))


def list_pages() -> object:
    pages = alice.get_paginator("list_objects_v2").paginate(Bucket=BUCKET, Prefix="seed/", MaxKeys=2)
    return [[entry["Key"] for entry in page["Contents"]] for page in pages]


def select() -> object:
    answer = alice.select_object_content(
        Bucket=BUCKET,
        Key="seed/c",
        Expression="select * from s3object",
        ExpressionType="SQL",
        InputSerialization={"CSV": {}},
        OutputSerialization={"JSON": {}},
    )
    return [event["Records"]["Payload"].decode() for event in answer["Payload"] if "Records" in event]


for bucket in [BUCKET, "history"]:
    owner.create_bucket(Bucket=bucket)
owner.put_bucket_versioning(Bucket="history", VersioningConfiguration={"Status": "Enabled"})
for letter in "abc":
    put(f"seed/{letter}", letter.encode(), owner)()
put("large", noise(12 * MB), owner)()

JSON = "application/json"
ODD_KEY = "a b+c/ü%20&?.txt"
observe(
    [
        Operation(
            "create, delete, create a bucket",
            toggle(call(alice.create_bucket, "drafts"), call(alice.delete_bucket, "drafts")),
            lambda: stable(owner.list_buckets()),
        ),
        Operation("put", put("log", b"ok", bucket="history"), versions),
        Operation("put it again", put("log", b"ok", bucket="history"), versions),
        Operation("a second user puts the same", put("log", b"ok", bob, bucket="history"), versions),
        Operation("put A, B, A", toggle(put("mode", b"A"), put("mode", b"B")), stored("mode")),
        Operation(
            "put, delete, put",
            toggle(put("flag", b"on"), call(alice.delete_object, Key="flag")),
            stored("flag"),
        ),
        Operation(
            "put, delete_objects, put",
            toggle(put("batch", b"on"), call(alice.delete_objects, Delete={"Objects": [{"Key": "batch"}]})),
            stored("batch"),
        ),
        Operation(
            "put the same bytes with new metadata",
            in_turn(*(put("meta", b"same", Metadata={"stage": stage}) for stage in ["draft", "final"])),
            stored("meta"),
        ),
        Operation(
            "put a JSON file, and then reformat it",
            in_turn(*(put("a.json", text, ContentType=JSON) for text in [b'{"a":1}', b'{ "a": 1 }\n'])),
            stored("a.json"),
        ),
        Operation(
            "put JSON lines as JSON", put("rows", b"{}\n{}\n", ContentType=JSON), stored("rows"), "limit"
        ),
        Operation(
            "put a gzipped file",
            put("gz", gzip.compress(b"text", mtime=0), ContentEncoding="gzip"),
            stored("gz"),
        ),
        Operation("put a file as zstd", put("zst", noise(100), ContentEncoding="zstd"), stored("zst")),
        Operation("put a file as aws-chunked", put_with_trailer, stored("trailer")),
        Operation("put an empty file under an odd key", put(ODD_KEY, b""), stored(ODD_KEY)),
        Operation("put 12 MB at once", put("big", noise(12 * MB)), stored("big")),
        Operation("copy A, B, A to one key", toggle(copy("a"), copy("b")), stored("current")),
        Operation("tag A, B, A", toggle(tag("A"), tag("B")), call(owner.get_object_tagging, Key="seed/a")),
        Operation("upload two equal parts", upload_in_parts, stored("parts")),
        Operation(
            "begin, abort, begin an upload",
            begin_abort_begin,
            lambda: len(owner.list_multipart_uploads(Bucket=BUCKET, Prefix="resumed").get("Uploads", [])),
        ),
        Operation(
            "upload 20 MB in parallel parts",
            lambda: alice.upload_fileobj(io.BytesIO(noise(20 * MB)), BUCKET, "managed"),
            stored("managed"),
        ),
        Operation(
            "download 12 MB, a range and a head",
            in_turn(
                call(alice.get_object, Key="large"),
                call(alice.get_object, Key="large", Range="bytes=5-99"),
                call(alice.head_object, Key="large"),
            ),
        ),
        Operation(
            "put and get by presigned URLs",
            in_turn(presigned("put", "link", b"x"), presigned("get", "link")),
            stored("link"),
        ),
        Operation("post a presigned form", post_form, stored("form")),
        Operation("list in pages, twice", twice(list_pages)),
        Operation("select from a file twice", twice(select)),
        Operation("assume a role twice", twice(lambda: stable(sts.assume_role(**ROLE)))),
    ]
)
