"""Has AWS's own SDK sign the request in an MSK token again, for tests/it/security/msk.rs."""

import base64
import sys
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

token, region, *keys = sys.argv[1:]
url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
given = dict(parse_qsl(url.query))
assert given.pop("User-Agent")

request = AWSRequest(
    "GET", f"https://kafka.{region}.amazonaws.com/", params={"Action": "kafka-cluster:Connect"}
)
signer = SigV4QueryAuth(Credentials(*keys), "kafka-cluster", region, expires=900)
# The steps of `add_auth`, at the token's time.
request.context["timestamp"] = given["X-Amz-Date"]
signer._modify_request_before_signing(request)
to_sign = signer.string_to_sign(request, signer.canonical_request(request))
signer._inject_signature_to_request(request, signer.signature(to_sign, request))

expected = urlsplit(request.url)
assert (url.netloc, given) == (expected.netloc, dict(parse_qsl(expected.query))), request.url
print("the signature is right")
