#include "Memory.h"

#include "llvm/Support/FormatVariadic.h"

using namespace tegula::executor;

std::string Memory::describe(Lane pointer, int64_t bytes) const {
  int64_t address = getAddress(pointer);
  const Argument *origin = getOrigin(pointer);
  if (!origin)
    return llvm::formatv("address {0:x}, which is {1}", address,
                         address % bytes ? "misaligned" : "not accessible");
  const std::string &name = names[origin - arguments.data()];
  if (address % bytes)
    return llvm::formatv("{0} bytes at byte {1} of `{2}`, which is misaligned", bytes,
                         address - origin->bits, name);
  auto element = [&](int64_t at) { return (at - origin->bits) / bytes; };
  if (origin->storageEnd - origin->storageBegin < bytes)
    return llvm::formatv("element {0} of `{1}`, which is empty", element(address), name);
  return llvm::formatv("element {0} of `{1}`, whose storage holds elements {2} to {3}",
                       element(address), name, element(origin->storageBegin),
                       element(origin->storageEnd) - 1);
}
