// Pointers that remember their argument, and the check of each access.
//
// A pointer's lane is `address + (origin << 52)`, where `origin` is one more than the position of
// the argument that it came from. Offsets are plain additions, so the origin survives them. A
// pointer made from an integer or loaded from memory has origin 0, and may reach whatever the
// process has mapped.
#ifndef TEGULA_EXECUTOR_MEMORY_H
#define TEGULA_EXECUTOR_MEMORY_H

#include "Format.h"

#include "tegula/Plan/HostMappings.h"
#include "tegula/Plan/LaunchPlan.h"

namespace tegula::executor {

constexpr unsigned addressBits = 52;

inline Lane makePointer(int64_t address, size_t argument) {
  return address + ((argument + 1) << addressBits);
}
inline int64_t getAddress(Lane pointer) { return llvm::SignExtend64<addressBits>(pointer); }

class Memory {
public:
  Memory(std::span<const Argument> arguments, llvm::ArrayRef<std::string> names)
      : arguments(arguments), names(names) {}

  /// The element that `pointer` points to, or null if it may not be accessed.
  void *resolve(Lane pointer, int64_t bytes, bool writes) {
    int64_t address = getAddress(pointer);
    const Argument *origin = getOrigin(pointer);
    bool allowed = origin ? origin->storageBegin <= address && address + bytes <= origin->storageEnd
                          : mappings.isAccessible(address, bytes, writes);
    // NOLINTNEXTLINE(performance-no-int-to-ptr): a launch gives addresses as integers.
    return allowed && !(address & (bytes - 1)) ? reinterpret_cast<void *>(address) : nullptr;
  }

  /// Why `resolve` refused, to follow a verb: "element 8 of `x`, whose storage ...".
  std::string describe(Lane pointer, int64_t bytes) const;

private:
  /// The argument that `pointer` came from, if that and its storage are known.
  const Argument *getOrigin(Lane pointer) const {
    size_t position = ((pointer - getAddress(pointer)) >> addressBits) - 1;
    bool known = position < arguments.size() && arguments[position].storageEnd != INT64_MAX;
    return known ? &arguments[position] : nullptr;
  }

  std::span<const Argument> arguments;
  llvm::ArrayRef<std::string> names;
  HostMappings mappings;
};

} // namespace tegula::executor

#endif // TEGULA_EXECUTOR_MEMORY_H
