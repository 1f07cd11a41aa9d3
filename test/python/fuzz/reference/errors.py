"""Why the reference has no result for a kernel."""


class UndefinedError(Exception):
    """The kernel is invalid, races, accesses memory out of bounds, gives a false hint or does not end."""


class UndecidableError(Exception):
    """An integer, an address or a branch depends on how floats round."""
