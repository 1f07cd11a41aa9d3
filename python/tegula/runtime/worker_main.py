"""The back end's worker process: `python -S worker_main.py <directory of _C>`, with a socket as its input.

Its start-up delays a process's first compilation, so it imports neither Tegula nor any Python module.
"""

import _thread
import marshal
import posix
import select
import sys


def exit_on_hangup() -> None:
    """Ends a compilation whose client has died."""
    poller = select.poll()
    poller.register(0, select.POLLHUP)
    poller.poll()
    posix._exit(0)


def serve_requests() -> None:
    sys.path.insert(0, sys.argv[1])
    extension = __import__("_C")
    _thread.start_new_thread(exit_on_hangup, ())
    with open(0, "rb") as requests, open(0, "wb", closefd=False) as responses:
        while True:
            text, fields, launch = marshal.loads(marshal.load(requests))
            options = extension.CompileOptions()
            for name, value in fields.items():
                setattr(options, name, value)
            marshal.dump(marshal.dumps(extension.compile_in_process(text, options, *launch)), responses)
            responses.flush()


if __name__ == "__main__":
    try:
        serve_requests()
    except (EOFError, ConnectionError):
        posix._exit(0)
