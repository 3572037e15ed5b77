"""Reading a child's pipes, which local models and MCP servers share."""

import os

from nbtools.util.pipes import LogTail, last_lines, queue_lines


def open_pipe():
    reading, writing = os.pipe()
    return os.fdopen(reading, "rb"), os.fdopen(writing, "wb")


def test_a_log_never_blocks_its_writer_and_keeps_only_its_end():
    reader, writer = open_pipe()
    log = LogTail(reader)
    with writer:
        writer.write(b"x" * 1_000_000 + b"\nbad \xff\nlast\n\n")
    log.wait(30)
    assert len(log.text()) == 16_000
    assert last_lines(log.text(), 2) == "bad \ufffd\nlast"
    assert reader.closed


def test_lines_are_queued_and_the_end_is_marked():
    reader, writer = open_pipe()
    lines = queue_lines(reader)
    with writer:
        writer.write(b"one\n\ntwo")
    assert [lines.get(timeout=30) for _ in range(4)] == [b"one\n", b"\n", b"two", b""]
