"""The API server's store, for what its API cannot do, or does slowly."""

import base64

from tests.lab.api import plain_client


def _span(prefix):
    return {"key": prefix, "range_end": prefix[:-1] + chr(ord(prefix[-1]) + 1)}


class Etcd:
    def __init__(self, url):
        self._http = plain_client(base_url=f"{url}/v3/kv", timeout=120)

    def _call(self, verb, texts, **options):
        encoded = {name: base64.b64encode(text.encode()).decode() for name, text in texts.items()}
        return self._http.post(verb, json=encoded | options).raise_for_status().json()

    def put(self, key, value):
        self._call("put", {"key": key, "value": value})

    def keys(self, prefix):
        found = self._call("range", _span(prefix), keys_only=True).get("kvs", ())
        return [base64.b64decode(each["key"]).decode() for each in found]

    def delete_all(self, prefix):
        self._call("deleterange", _span(prefix))
