"""The MQTT 3.1.1 packets of a running session, in bulk: PUBLISH, its PUBACK, and PING.

paho makes three system calls for each message that it reads and gives up the GIL at each, so a
busy solver starves it. It also holds a whole message, up to 256 MB, before anyone can refuse it.
Here one read yields thousands of messages, and an oversized one is skipped as it streams past.
"""

MAX_PAYLOAD_BYTES = 1 << 20
PING = b"\xc0\x00"

_PUBLISH, _PUBLISH_ACK, _PING_RESPONSE = 3, 4, 13
_QOS_1 = 2

# Topic, payload, retained. The payload is None if it was over MAX_PAYLOAD_BYTES.
Message = tuple[str, bytes | None, bool]


def encode_publish(topic: str, payload: bytes, retain: bool = False, packet_id: int = 0) -> bytes:
    """With a packet id, the message goes at QoS 1."""
    name, flags = topic.encode(), int(retain)
    if packet_id:
        payload, flags = packet_id.to_bytes(2) + payload, flags | _QOS_1
    left = 2 + len(name) + len(payload)
    header = [_PUBLISH << 4 | flags]
    while left > 127:
        header.append(left & 127 | 128)
        left >>= 7
    header += left, len(name) >> 8, len(name) & 255
    return bytes(header) + name + payload


class PacketReader:
    """Cuts a stream of bytes into messages, wherever the reads happen to end."""

    def __init__(self) -> None:
        self.ping_responses = 0
        self.confirmed: list[int] = []  # packet ids, for the caller to take
        self._rest = b""
        self._skip = 0

    def feed(self, data: bytes) -> list[Message]:
        data = self._rest + data
        messages: list[Message] = []
        at, size = self._skip, len(data)
        try:
            while at < size:
                kind, length, body = data[at], data[at + 1], at + 2
                if length > 127:
                    length, body = _long_length(data, at + 1)
                end = body + length
                if kind >> 4 == _PUBLISH:
                    topic_end = body + 2 + (data[body] << 8 | data[body + 1])
                    start = topic_end + 2 if kind & 6 else topic_end  # a packet id above QoS 0
                    fits = end - start <= MAX_PAYLOAD_BYTES
                    if (end if fits else start) > size:
                        break
                    topic = data[body + 2 : topic_end].decode("utf-8", "surrogateescape")
                    messages.append((topic, data[start:end] if fits else None, kind & 1 == 1))
                elif kind >> 4 == _PUBLISH_ACK:
                    self.confirmed.append(data[body] << 8 | data[body + 1])
                elif kind >> 4 == _PING_RESPONSE:
                    self.ping_responses += 1
                at = end
        except IndexError:
            pass  # the read ended inside a header
        self._rest, self._skip = data[at:], max(at - size, 0)
        return messages


def _long_length(data: bytes, at: int) -> tuple[int, int]:
    length = 0
    for place in range(4):
        byte = data[at + place]
        length |= (byte & 127) << 7 * place
        if byte < 128:
            return length, at + place + 1
    raise ConnectionError("the broker sent a malformed packet")
