#include "tegula/Plan/HostMappings.h"

#include <algorithm>
#include <fstream>
#include <string>

using namespace tegula;

void HostMappings::readMappings() {
  std::ifstream lines("/proc/self/maps");
  Mapping mapping;
  char dash = 0;
  std::string permissions;
  while (std::getline(lines >> std::hex >> mapping.begin >> dash >> mapping.end >> std::ws,
                      permissions)) {
    mapping.isWritable = permissions.starts_with("rw");
    if (permissions.starts_with('r'))
      mappings.push_back(mapping);
  }
}

bool HostMappings::isAccessible(uint64_t address, uint64_t bytes, bool writes) {
  std::call_once(hasReadMappings, [&] { readMappings(); });
  uint64_t covered = address;
  for (auto mapping = std::ranges::upper_bound(mappings, address, {}, &Mapping::end);
       mapping != mappings.end() && mapping->begin <= covered && (mapping->isWritable || !writes);
       ++mapping) {
    covered = mapping->end;
    if (covered - address >= bytes)
      return true;
  }
  return false;
}
