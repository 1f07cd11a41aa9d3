"""Other launches of the same data, which must give the same bits."""

from dataclasses import replace

from fuzz.arguments import Array


def choose_variant(writer, options):
    """Changes at least one of the launch options and the arrays' alignment."""
    variant = {}
    while not variant:
        if writer.random_bool(0.5):
            variant["num_warps"] = writer.choice([n for n in (1, 2, 4, 8, 16) if n != options["num_warps"]])
        if writer.random_bool(0.3):
            variant["num_stages"] = options["num_stages"] % 4 + 1
        if writer.random_bool(0.15):
            variant["general"] = not options.get("general")
        if writer.random_bool(0.3):
            for name, array in writer.arguments.items():
                if isinstance(array, Array) and name not in writer.variant and writer.random_bool(0.7):
                    variant[name] = replace(array, start=array.start + writer.random_choice(1, 2, 4))
    return variant
