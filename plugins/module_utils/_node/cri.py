"""A probe of a container runtime's CRI endpoint.

Nodes have neither gRPC nor, reliably, crictl, so this sends the one HTTP/2 request itself. A gRPC call that fails has
no DATA frame, so the response's headers need no decoding.
"""

from __future__ import annotations

import socket
import struct

PROBE_TIMEOUT = 5.0
"""Seconds for one call. A runtime that is slower is probed again."""

_API_VERSIONS = ("v1", "v1alpha2")
"""Kubelets before 1.26 also accept a runtime that has only the second."""
_PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
_DATA, _HEADERS, _RST_STREAM, _SETTINGS, _GOAWAY = 0, 1, 3, 4, 7
_END_STREAM, _ACK, _END_HEADERS = 0x1, 0x1, 0x4
_FRAME_HEADER = struct.Struct(">3sBBI")
"""Length, type, flags and stream."""
_EMPTY_MESSAGE = bytes(5)


def _encode_frame(frame_type: int, flags: int, stream_id: int, payload: bytes = b"") -> bytes:
    return _FRAME_HEADER.pack(len(payload).to_bytes(3, "big"), frame_type, flags, stream_id) + payload


def _encode_request(api_version: str) -> bytes:
    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": f"/runtime.{api_version}.RuntimeService/Version",
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    # HPACK literals without indexing. Each length fits in the 7 bits of its prefix.
    header_block = "".join(f"\0{len(name):c}{name}{len(value):c}{value}" for name, value in headers.items())
    return (
        _PREFACE
        + _encode_frame(_SETTINGS, 0, 0)
        + _encode_frame(_HEADERS, _END_HEADERS, 1, header_block.encode())
        + _encode_frame(_DATA, _END_STREAM, 1, _EMPTY_MESSAGE)
    )


def _call_version(socket_path: str, api_version: str) -> bool:
    """Call RuntimeService.Version, and return whether the runtime responded with a message."""
    with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as response:
        connection.settimeout(PROBE_TIMEOUT)
        connection.connect(socket_path)
        connection.sendall(_encode_request(api_version))
        while True:
            length, frame_type, flags, _stream_id = _FRAME_HEADER.unpack(response.read(_FRAME_HEADER.size))
            payload = response.read(int.from_bytes(length, "big"))
            if frame_type == _DATA and payload:
                return True
            if frame_type in (_RST_STREAM, _GOAWAY) or (frame_type == _HEADERS and flags & _END_STREAM):
                return False
            if frame_type == _SETTINGS and not flags & _ACK:
                connection.sendall(_encode_frame(_SETTINGS, _ACK, 0))


def is_serving(socket_path: str) -> bool:
    """Return whether the runtime at `socket_path` answers the call that a starting kubelet makes first."""
    try:
        return any(_call_version(socket_path, api_version) for api_version in _API_VERSIONS)
    except (OSError, struct.error):  # No listener, no response, or a connection that closed early.
        return False
