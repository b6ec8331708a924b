#pragma once

#include <cstdlib>
#include <exception>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>

inline void require(bool holds, const std::string& claim) {
  if (!holds) throw std::runtime_error("not true: " + claim);
}

/// Calls an example with a folder of its own. Returns the exit status.
inline int run(void (*example)(const std::filesystem::path&)) noexcept {
  std::string folder = "headrace-example-XXXXXX";
  int status = EXIT_SUCCESS;
  try {
    folder = (std::filesystem::temp_directory_path() / folder).string();
    require(::mkdtemp(folder.data()) != nullptr, "a temporary folder can be made");
    example(folder);
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    status = EXIT_FAILURE;
  }
  std::error_code ignored;
  std::filesystem::remove_all(folder, ignored);
  return status;
}
