// The enum generator has no filter by dialect, and the accesses use enums of the Tile dialect.
#ifndef OWN_ENUMS_ONLY
include "tegula/Dialect/TileGPU/AccessOps.td"
#endif
include "tegula/Dialect/TileGPU/BlockOps.td"
include "tegula/Dialect/TileGPU/ChannelOps.td"
