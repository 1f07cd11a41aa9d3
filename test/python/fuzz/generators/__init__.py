"""The generators, and the share of the seeds that each gets."""

from dataclasses import replace

from fuzz.generators import floats, indices, mutations, rows, schedules, statements

SHARES = {
    "edge_cases": (statements.EdgeCaseGenerator, 15),
    "statements": (statements.Generator, 4),
    "rows": (rows.RowGenerator, 2),
    "indices": (indices.IndexGenerator, 3),
    "packed": (schedules.PackedGenerator, 1),
    "persistent": (schedules.PersistentGenerator, 2),
    "split": (schedules.SplitGenerator, 1),
    "overlap": (schedules.OverlapGenerator, 1),
    "real": (floats.RealGenerator, 6),
    "real_rows": (floats.RealRowGenerator, 2),
    "real_schedules": (floats.make_real_schedule_generator, 1),
    "mutations": (mutations.MutationGenerator, 3),
}
SEED_CYCLE = [name for name, (_, share) in SHARES.items() for _ in range(share)]


def get_generator_name(seed):
    """The factor, which is coprime to the cycle's length, spreads a few seeds over all generators."""
    return SEED_CYCLE[seed * 7 % len(SEED_CYCLE)]


def generate(seed):
    return replace(SHARES[get_generator_name(seed)][0](seed).build_case(), plan_seed=seed + 1)
