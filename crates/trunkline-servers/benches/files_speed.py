"""Measures `trunkline files` against server-filesystem, and against ripgrep.

Usage: files_speed.py TRUNKLINE SERVER_FILESYSTEM TREE, where TREE is a large folder of text to search.
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import IO

FILES = 2000
FILE_BYTES = 1024
ROUNDS = 9
PATTERNS = ["Trunkline", r"fn \w+_timeout\(", r"(?i)mersenne|ziggurat"]


def message(method: str, params: object, number: int | None) -> bytes:
    identity = {} if number is None else {"id": number}
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **identity}).encode() + b"\n"


def tool_call(tool: str, arguments: object, number: int) -> bytes:
    return message("tools/call", {"name": tool, "arguments": arguments}, number)


class Connection:
    def __init__(self, to_server: IO[bytes], from_server: IO[bytes]) -> None:
        self.to_server, self.from_server = to_server, from_server

    def send(self, line: bytes) -> None:
        self.to_server.write(line)
        self.to_server.flush()

    def exchange(self, requests: list[bytes], in_flight: int) -> list[bytes]:
        self.send(b"".join(requests[:in_flight]))
        replies = []
        for request in requests[in_flight:]:
            replies.append(self.from_server.readline())
            self.send(request)
        return replies + [self.from_server.readline() for _ in requests[:in_flight]]


@contextmanager
def connect(*command: str) -> Iterator[Connection]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL) as server:
        assert server.stdin and server.stdout
        connection = Connection(server.stdin, server.stdout)
        client = {"name": "files_speed", "version": "1"}
        opening = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": client}
        connection.exchange([message("initialize", opening, 0)], 1)
        connection.send(message("notifications/initialized", {}, None))
        yield connection
        server.terminate()


def text_of(reply: bytes) -> str:
    return str(json.loads(reply)["result"]["content"][0]["text"])


def median_seconds(*contenders: Callable[[], object]) -> list[float]:
    """The contenders take turns, so that a busy machine slows them alike."""
    times: list[list[float]] = [[] for _ in contenders]
    for _ in range(ROUNDS):
        for taken, run in zip(times, contenders, strict=True):
            start = time.perf_counter()
            run()
            taken.append(time.perf_counter() - start)
    return [statistics.median(taken) for taken in times]


def measure_reads(trunkline: str, peer: str, folder: str) -> None:
    contents = {Path(folder, f"{n}.txt"): (f"line of file {n}\n" * 100)[:FILE_BYTES] for n in range(FILES)}
    for path, content in contents.items():
        path.write_text(content)
    requests = [tool_call("read_file", {"path": str(path)}, n + 1) for n, path in enumerate(contents)]
    with connect(trunkline, "files", folder) as ours, connect(peer, folder) as theirs:
        for in_flight in (1, 16):
            runs = [partial(server.exchange, requests, in_flight) for server in (ours, theirs)]
            for run in runs:
                assert sorted(map(text_of, run())) == sorted(contents.values())
            fast, slow = (FILES / seconds for seconds in median_seconds(*runs))
            print(f"reads, {in_flight} in flight: {fast:.0f}/s against {slow:.0f}/s ({fast / slow:.1f}x)")


def measure_search(trunkline: str, tree: str) -> None:
    with connect(trunkline, "files", tree) as server:
        for pattern in PATTERNS:
            request = tool_call("search_text", {"pattern": pattern, "max_results": 10000}, 1)
            ours = partial(server.exchange, [request], 1)
            # These flags make ripgrep choose the same files.
            flags = ["--hidden", "--no-require-git", "--no-ignore-parent", "--no-ignore-global", "-g!.git"]
            command = ["rg", "--line-number", *flags, "-e", pattern, "."]
            theirs = partial(subprocess.run, command, cwd=tree, capture_output=True)
            found = [line for line in text_of(ours()[0]).split("\n") if line != "[Nothing matches.]"]
            assert len(found) == theirs().stdout.count(b"\n")
            own, other = (1000 * seconds for seconds in median_seconds(ours, theirs))
            print(f"{pattern}, {len(found)} lines: {own:.0f} ms against {other:.0f} ms ({own / other:.2f}x)")


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    trunkline, peer, tree = sys.argv[1:]
    with tempfile.TemporaryDirectory() as folder:
        measure_reads(trunkline, peer, folder)
    measure_search(trunkline, tree)


if __name__ == "__main__":
    main()
