// The cache hints and atomic options, which the accesses of both dialects have.
#ifndef TEGULA_DIALECT_TILE_ENUMS
#define TEGULA_DIALECT_TILE_ENUMS

include "tegula/Dialect/Tile/Base.td"

def Tile_Cache : Tile_Enum<"Cache", ["none", "ca", "cg", "cs", "cv", "wb", "wt"]>;
def Tile_Eviction : Tile_Enum<"Eviction", ["normal", "first", "last"]>;
def Tile_Ordering : Tile_Enum<"Ordering", ["relaxed", "acquire", "release", "acqRel"]>;
def Tile_Scope : Tile_Enum<"Scope", ["cta", "gpu", "sys"]>;
def Tile_AtomicKind : Tile_Enum<"AtomicKind",
    ["add", "max", "min", "umax", "umin", "and", "or", "xor", "xchg", "load", "store"]>;

#endif // TEGULA_DIALECT_TILE_ENUMS
