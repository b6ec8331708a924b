#include "os/machine.h"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <fstream>

namespace headrace {
namespace {

/// Returns 0 for a missing file, and for "max" and -1, which both mean no limit.
int64_t read_number(const std::string& path, int position = 0) {
  std::ifstream file(path);
  int64_t number = 0;
  for (int i = 0; i <= position; ++i) file >> number;
  return file ? std::max<int64_t>(number, 0) : 0;
}

template <class T>
void tighten(T& limit, T found) {
  if (found > 0 && (limit == 0 || found < limit)) limit = found;
}

void tighten_from(const std::string& folder, CgroupLimits& limits) {
  const auto tighten_cores = [&](int64_t quota, int64_t period) {
    if (period > 0) tighten(limits.cores, static_cast<double>(quota) / static_cast<double>(period));
  };
  tighten(limits.memory, read_number(folder + "/memory.max"));
  tighten(limits.memory, read_number(folder + "/memory.limit_in_bytes"));
  tighten_cores(read_number(folder + "/cpu.max"), read_number(folder + "/cpu.max", 1));
  tighten_cores(read_number(folder + "/cpu.cfs_quota_us"),
                read_number(folder + "/cpu.cfs_period_us"));
}

CgroupLimits own_limits() { return read_cgroup_limits("/proc/self/cgroup", "/sys/fs/cgroup"); }

}  // namespace

CgroupLimits read_cgroup_limits(const std::string& membership, const std::string& mount) {
  CgroupLimits limits;
  std::ifstream file(membership);
  std::string id;
  std::string controllers;
  std::string path;
  while (std::getline(file, id, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    const std::string root = (mount + "/").append(controllers);
    while (path.starts_with('/')) {
      tighten_from(root + path, limits);
      path.resize(path.rfind('/'));
    }
    tighten_from(root, limits);
  }
  return limits;
}

int usable_cores() {
  cpu_set_t allowed;
  int cores = ::sched_getaffinity(0, sizeof(allowed), &allowed) == 0
                  ? CPU_COUNT(&allowed)
                  : static_cast<int>(::sysconf(_SC_NPROCESSORS_ONLN));
  tighten(cores, static_cast<int>(std::ceil(own_limits().cores)));
  return std::max(cores, 1);
}

int64_t usable_memory() {
  int64_t memory = ::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE);
  tighten(memory, own_limits().memory);
  return memory;
}

void raise_descriptor_limit() {
  constexpr rlim_t kAmple = 1 << 16;  // some programs close every possible descriptor, one by one
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = std::max(limit.rlim_cur, std::min(limit.rlim_max, kAmple));
  ::setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace headrace
