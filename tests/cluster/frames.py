"""`python -m tests.cluster.frames FILE` checks the codec against frames from Java's encoders."""

import json
import sys
from pathlib import Path

from shmsentinel.cluster.frames import Decoder, Frame, Kind
from shmsentinel.slots import cluster_values


def request_fields(frame):
    fields = {"xid": frame.xid, "type": frame.kind}
    if frame.kind == Kind.PING:
        return fields | ({"namespace": frame.namespace.decode()} if frame.namespace else {})
    fields |= {"flowId": frame.flow_id, "count": frame.count}
    if frame.kind == Kind.FLOW:
        return fields | {"prioritized": frame.prioritized}
    values = map(cluster_values.unpack, frame.values)
    return fields | {"params": [{"kind": kind, "value": value} for kind, value in values]}


def response_fields(frame):
    fields = {"xid": frame.xid, "type": frame.kind, "status": frame.status}
    if frame.kind == Kind.PING:
        return fields | ({"connectedCount": frame.hosts} if frame.hosts >= 0 else {})
    return fields | {"remaining": frame.remaining, "waitInMs": frame.wait_ms}


def round_trip(direction, data):
    """Return a frame's fields and its bytes encoded anew, or None if it is dropped."""
    decoder, frame = Decoder(), Frame()
    decoder.feed(data)
    if direction == "response":
        return (response_fields(frame), frame.response()) if decoder.next_response(frame) else None
    if not decoder.next_request(frame):
        return None
    fields = request_fields(frame)
    frame.values = [cluster_values.pack(**each) for each in fields.get("params", ())]
    return fields, frame.request()


def main(file):
    vectors = json.loads(Path(file).read_text())["vectors"]
    failed = 0
    for vector in vectors:
        data = bytes.fromhex(vector["hex"])
        expected = (vector["fields"], data) if vector["valid"] else None
        if (found := round_trip(vector["direction"], data)) != expected:
            failed += 1
            print(f"{vector['name']}: expected {expected}, found {found}")
    valid = sum(vector["valid"] for vector in vectors)
    print(f"frames: {len(vectors) - failed} passed ({valid} are valid), {failed} failed")
    return 1 if failed or not vectors else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
