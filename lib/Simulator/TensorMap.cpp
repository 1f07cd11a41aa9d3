// The limits of a tensor map, and the walk over one of its boxes.
#include "TensorMap.h"

using namespace tegula;
using namespace tegula::sim;

static void require(bool condition, const char *rule) {
  if (!condition)
    failInvalid(Twine("a tensor map ") + rule);
}

EncodedTensorMap EncodedTensorMap::encode(const TensorMap &map, ArrayRef<int64_t> values) {
  auto getValue = [&](NodeId node) {
    require(node < values.size(), "refers to a node that the plan lacks");
    return uint64_t(values[node]);
  };
  size_t rank = map.extents.size();
  require(rank >= 1 && rank <= maxRank && map.box.size() == rank &&
              map.byteStrides.size() == rank - 1,
          "needs 1 to 5 axes");
  require(llvm::is_contained({1, 2, 4, 8}, map.elementBytes), "needs elements of 1 to 8 bytes");
  require(llvm::is_contained({0, 32, 64, 128}, map.swizzleBytes), "has an unknown swizzle");

  EncodedTensorMap result = {};
  result.base = getValue(map.base);
  result.rank = rank;
  result.elementBytes = map.elementBytes;
  result.swizzleBytes = map.swizzleBytes;
  require(result.base % 16 == 0, "needs a base that is aligned to 16 bytes");
  uint64_t boxBytes = map.elementBytes;
  for (size_t axis = 0; axis < rank; ++axis) {
    uint64_t stride = axis ? getValue(map.byteStrides[axis - 1]) : map.elementBytes;
    require(axis == 0 || (stride % 16 == 0 && stride >> 40 == 0),
            "needs strides that are multiples of 16 bytes, from 0 to below 2^40");
    require((getValue(map.extents[axis]) - 1) >> 32 == 0, "needs extents from 1 to 2^32");
    require(map.box[axis] >= 1 && map.box[axis] <= 256, "needs box dimensions from 1 to 256");
    result.byteStrides[axis] = stride;
    result.extents[axis] = getValue(map.extents[axis]);
    result.box[axis] = map.box[axis];
    boxBytes *= map.box[axis];
  }
  unsigned rowBytes = map.box[0] * map.elementBytes;
  require(rowBytes % 16 == 0, "needs box rows that are multiples of 16 bytes");
  require(!map.swizzleBytes || rowBytes == map.swizzleBytes,
          "needs box rows as wide as its swizzle");
  require(boxBytes <= 228 * 1024, "needs a box that fits shared memory");
  return result;
}

std::vector<BoxChunk> EncodedTensorMap::listChunks(ArrayRef<int64_t> corner) const {
  if (corner[0] * elementBytes % 16)
    fail(SimulationError::Misaligned, "the box starts at element " + Twine(corner[0]) +
                                          " of its rows, which is not a multiple of 16 bytes");
  std::vector<BoxChunk> result;
  std::array<int64_t, maxRank> index = {};
  while (index[rank - 1] < box[rank - 1]) {
    BoxChunk chunk = {base, 16};
    for (unsigned axis = 0; axis < rank; ++axis) {
      uint64_t coordinate = corner[axis] + index[axis];
      chunk.global += coordinate * byteStrides[axis];
      if (coordinate >= extents[axis])
        chunk.bytes = 0;
      else if (axis == 0)
        chunk.bytes = std::min<uint64_t>(16, (extents[0] - coordinate) * elementBytes);
    }
    result.push_back(chunk);
    index[0] += 16 / elementBytes;
    for (unsigned axis = 0; axis + 1 < rank && index[axis] == box[axis]; ++axis) {
      index[axis] = 0;
      ++index[axis + 1];
    }
  }
  return result;
}
