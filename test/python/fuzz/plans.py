"""Other plans and other variants for the same launch, none of which may change a result."""

import random
from unittest import mock

from tegula.runtime.variants import VariantSet

MAX_CANDIDATES = 2
"""Of the planner's, for each kernel."""
FIELD_VALUES = {
    "threads": (4, 16, 32, 64, 128, 256, 512, 1024),
    "programs_per_cta": (1, 2, 4, 8),
    "split_k": (1, 2, 3, 6),
    "ctas_per_sm": (1, 2, 3, 8),
    "num_stages": (1, 2, 3, 4, 7),
    "warp_specialize": (0, 0, 1, 2, 3),
}
"""Any other field is a flag."""


def choose_candidates(case, kernel):
    """Some of the configurations that the planner considered for `kernel`, other than its choice."""
    configs = [candidate["config"] for candidate in kernel.candidates[1:]]
    return random.Random(case.plan_seed).sample(configs, min(len(configs), MAX_CANDIDATES))


def choose_random_config(case, kernel):
    """Forces some of the fields, and leaves the others to the planner."""
    rng = random.Random(case.plan_seed)
    names = rng.sample(sorted(kernel.kernel_config), rng.choice((1, 2, 4, 8, 12)))
    # Far fewer threads would unroll a large tile into more code than can be compiled within the timeout.
    min_threads = kernel.kernel_config["threads"] // 4
    values = FIELD_VALUES | {"threads": [count for count in FIELD_VALUES["threads"] if count >= min_threads]}
    return {name: rng.choice(values.get(name, (0, 1))) for name in names}


def choose_forced_configs(case, kernel):
    """A random one. Most flags need several others, so a kernel with WGMMAs also gets all of them at once."""
    flags = {name: 1 for name in kernel.kernel_config if max(FIELD_VALUES.get(name, [1])) == 1}
    all_flags = flags | {
        "threads": 256,
        "num_stages": 4,
        "warp_specialize": 1,
        "tma_load": 0,
        "cache_rows": 0,
    }
    return [choose_random_config(case, kernel), *[all_flags] * ("wgmma" in kernel.ptx)]


def uses_substitute(case):
    return case.plan_seed % 2 == 1


def substitute_variants():
    """Launches run as they would during a background compilation: on a valid variant, or the fallback."""

    def get_substitute(variants, sample):
        return variants.find_valid_variant(sample) or variants.get_fallback_variant(sample)

    return mock.patch.object(VariantSet, "get_variant", get_substitute)
