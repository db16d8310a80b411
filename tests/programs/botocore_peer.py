"""Answers with botocore the cases that standard input lists in JSON. It sends no request.

settings    for each environment: the key id, the region, the token and a bucket's URL
signatures  for each request: the signature that it should have
"""

import json
import os
import sys

import botocore.session
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from botocore.exceptions import BotoCoreError


def settings(env):
    os.environ.clear()
    os.environ.update(env, AWS_EC2_METADATA_DISABLED="true", BOTO_CONFIG=os.devnull)
    session = botocore.session.Session()
    session.register_component("data_loader", LOADER)
    try:
        keys = session.get_credentials()
        if not keys:
            return None
        client = session.create_client("s3")
    except BotoCoreError:
        return None
    url = client.generate_presigned_url("list_objects_v2", {"Bucket": "builds"}).split("?")[0]
    return [keys.access_key, client.meta.region_name, keys.token, url.rstrip("/")]


def signatures(case):
    request = AWSRequest(case["method"], case["url"], case["headers"])
    request.context["timestamp"] = case["headers"]["x-amz-date"]
    signer = S3SigV4Auth(Credentials("", case["secret"]), "s3", case["region"])
    return signer.signature(
        signer.string_to_sign(request, signer.canonical_request(request)), request
    )


LOADER = botocore.session.Session().get_component("data_loader")
answer = {"settings": settings, "signatures": signatures}[sys.argv[1]]
json.dump([answer(case) for case in json.load(sys.stdin)], sys.stdout)
