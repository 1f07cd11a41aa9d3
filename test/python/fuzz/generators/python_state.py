"""Numbers that a kernel reads from Python objects at compile time, and that change between launches."""

from fuzz.arguments import Constant

CONTAINERS = [
    ("{0} = 0", "{0}"),
    ("{0} = {{}}", "{0}['size']"),
    ("{0} = [0, 0]", "{0}[1]"),
    ("class {0}:\n    size = 0", "{0}.size"),
    ("class {0}Type:\n    pass\n{0} = {0}Type()", "{0}.size"),
    ("class {0}:\n    sizes = {{'rows': [0]}}", "{0}.sizes['rows'][0]"),
    ("{0} = ([0], 1)", "{0}[0][0]"),
]
"""A definition, and the expression that names the number in it."""

READERS = [
    "def {name}():\n    return {target}",
    "@tegula.jit\ndef {name}():\n    return {target}",
    "@tegula.constexpr_function\ndef {name}():\n    return {target}",
    "def {name}_inner():\n    return {target}\ndef {name}():\n    return {name}_inner()",
    "def {name}_factory():\n    return lambda: {target}\n{name} = {name}_factory()",
]


def read_python_state(writer, value, other):
    """Returns code that gives `value` at the first launch and `other` at the second."""
    writer.require_reference()
    container = writer.make_name("STATE")
    definition, target = (text.format(container) for text in writer.choice(CONTAINERS))
    writer.preamble.append(definition)
    writer.state[target], writer.changes[target] = value, other
    if target != container and writer.random_bool(0.25):
        return target.replace(container, writer.add_argument("options", Constant(container)))
    if writer.random_bool(0.5):
        return target
    name = writer.make_name("get_size")
    writer.preamble.append(writer.choice(READERS).format(name=name, target=target))
    return f"{name}()"
