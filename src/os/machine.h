#pragma once

#include <cstdint>
#include <string>

namespace headrace {

/// The limits of a process's cgroup and all its ancestors, in version 1 or 2. Zero means none.
struct CgroupLimits {
  int64_t memory = 0;
  double cores = 0;
};

/// `membership` is a file like /proc/self/cgroup, and `mount` a folder like /sys/fs/cgroup.
CgroupLimits read_cgroup_limits(const std::string& membership, const std::string& mount);

/// The cores and bytes that this process may use, counting affinity and cgroups.
int usable_cores();
int64_t usable_memory();

/// Lets this process open as many descriptors as it may allow itself. The usual default is 1,024.
void raise_descriptor_limit();

}  // namespace headrace
