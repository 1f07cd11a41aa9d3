"""Python imports this at start-up under `tegula run`, and in the children of `tegula.compat.install`."""

import contextlib
import os
import sys

_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [path for path in sys.path if os.path.abspath(path) != _here]

# The environment's own module of this name still runs, and replaces this one in `sys.modules`.
_this_module = sys.modules.pop(__name__)
try:
    __import__(__name__)
except ModuleNotFoundError as error:
    if error.name != __name__:
        raise
    sys.modules[__name__] = _this_module
finally:
    # A child may be another Python, which has no Tegula.
    with contextlib.suppress(ImportError):
        import tegula.compat

        tegula.compat.install()
