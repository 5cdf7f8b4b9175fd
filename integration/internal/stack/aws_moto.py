"""Runs moto on the port given, and adds GET /holdings/ACCOUNT.

That route describes everything that an account holds, read from moto's own
objects, so it shows what no provider would ask about. Whatever moto generates
(ids, times, addresses) is blanked, and so equal work gives equal text.
"""

import datetime
import enum
import json
import logging
import os
import re
import sys
import threading

# The stock images would take a second to load for each account.
os.environ["MOTO_EC2_LOAD_DEFAULT_AMIS"] = "false"

from moto.core.base_backend import BackendDict, BaseBackend
from moto.moto_server.werkzeug_app import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import run_simple

GENERATED = re.compile(
    r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}"  # a UUID
    r"|(?<=[-/])[0-9a-f]{8,32}\b"  # the end of an EC2 id, or of an ARN
    r"|\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[.\d]*"  # a time
    r"|terraform-\d{18}[0-9a-f]{8}"  # a name or a token that the provider made up
    r"|\b[A-Z0-9]{20,22}\b"  # an IAM or Route 53 id
    r"|\b\d{12}\b"  # an account
)

# Attributes whose generated values have no shape to know them by.
GENERATED_NAMES = re.compile(
    r"(^|_)(time|timestamp|date|at|token|ips?|mac_address|ip_address(es)?|dns(_name)?)$"
    r"|^_?(tick|created|last_modified|key_material|private_key|caller_reference|subnet_ip_generator)"
)


def describe(value, above=()):
    """Turns a value into plain data. Collections are sorted, as ids decide their order."""
    if isinstance(value, bytes):
        value = value.decode("latin-1")
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, str):
        return GENERATED.sub("*", value)
    if isinstance(value, (int, float)):
        return "*" if 1e9 < value else value  # seconds since 1970
    if value is None or isinstance(value, (BaseBackend, datetime.date)) or callable(value) or id(value) in above:
        return None
    above += (id(value),)
    if isinstance(value, dict):
        return ordered([describe(k, above), describe(v, above)] for k, v in value.items() if not is_empty(v))
    if isinstance(value, (list, tuple, set)):
        return ordered(describe(item, above) for item in value)
    if type(value).__module__ == "ipaddress":
        return str(value)
    if not type(value).__module__.startswith("moto."):
        return None
    fields = getattr(value, "__dict__", {})
    return {k: describe(v, above) for k, v in fields.items() if not GENERATED_NAMES.search(k) and not is_empty(v)}


def is_empty(value):
    """Reads leave empty entries behind in moto's defaultdicts."""
    return value is None or isinstance(value, (dict, list, set)) and not value


def ordered(items):
    return sorted(items, key=lambda item: json.dumps(item, sort_keys=True))


def collections(backend):
    return {name: describe(value) for name, value in vars(backend).items() if not is_empty(value)}


pristine = {}


def holdings(account):
    """Maps "service.collection" to a JSON object, wherever that differs from a new account's."""
    held = {}
    for service in list(BackendDict._instances):
        if not dict.__contains__(service, account):
            continue
        for region, backend in list(dict.items(service[account])):
            key = service.service_name, region
            if key not in pristine:
                pristine[key] = collections(service["999999999999"][region])
            for name, content in collections(backend).items():
                if content != pristine[key].get(name):
                    held[f"{service.service_name}.{name}"] = json.dumps({"all": content}, sort_keys=True)
    return held


moto = DomainDispatcherApplication(create_backend_app)
one_at_a_time = threading.Lock()  # moto's models are not safe for threads


def application(environ, start_response):
    with one_at_a_time:
        if not environ["PATH_INFO"].startswith("/holdings/"):
            return moto(environ, start_response)
        body = json.dumps(holdings(environ["PATH_INFO"].removeprefix("/holdings/")))
    start_response("200 OK", [("Content-Type", "application/json")])
    return [body.encode()]


logging.getLogger("werkzeug").setLevel(logging.ERROR)
run_simple("127.0.0.1", int(sys.argv[1]), application, threaded=True)
