"""Protocol buffers by field number, which spares the double Talos's .proto files."""

from collections import defaultdict

from google.protobuf.empty_pb2 import Empty
from google.protobuf.internal.encoder import _VarintBytes as varint
from google.protobuf.unknown_fields import UnknownFieldSet


def encode(message):
    """{number: value}: a dict is a nested message, and a list a repeated field."""
    data = b""
    for number, values in message.items():
        for value in values if isinstance(values, list) else [values]:
            if isinstance(value, int):
                data += varint(number << 3) + varint(value)
            else:
                body = encode(value) if isinstance(value, dict) else value.encode() if isinstance(value, str) else value
                data += varint(number << 3 | 2) + varint(len(body)) + body
    return data


class Fields:
    def __init__(self, data):
        self.all = defaultdict(list)
        for field in UnknownFieldSet(Empty.FromString(data)):
            self.all[field.field_number].append(field.data)

    def number(self, field):
        return self.all[field][-1] if self.all[field] else 0

    def text(self, field):
        return self.all[field][-1].decode() if self.all[field] else ""
