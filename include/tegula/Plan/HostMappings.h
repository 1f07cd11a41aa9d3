// The memory that this process has mapped. On the CPU, that bounds an access through a pointer that
// belongs to no argument, such as one loaded from a table.
#ifndef TEGULA_PLAN_HOSTMAPPINGS_H
#define TEGULA_PLAN_HOSTMAPPINGS_H

#include <cstdint>
#include <mutex>
#include <vector>

namespace tegula {

/// Reads the mappings on first use. Safe to use from several threads at once.
class HostMappings {
public:
  /// Whether all `bytes` bytes at `address` are readable, and with `writes` also writable.
  bool isAccessible(uint64_t address, uint64_t bytes, bool writes);

private:
  struct Mapping {
    uint64_t begin = 0, end = 0;
    bool isWritable = false;
  };

  void readMappings();

  std::once_flag hasReadMappings;
  std::vector<Mapping> mappings; ///< The readable ones, sorted by address.
};

} // namespace tegula

#endif // TEGULA_PLAN_HOSTMAPPINGS_H
