#pragma once

#include <filesystem>
#include <string>

/// Where the log goes, beyond its level and colours.
namespace tandem::log {

// Call these two before any other thread logs.
/// Appends every line to a file as well.
void copy_to(const std::filesystem::path& path);
void set_prefix(std::string prefix);

/// While it lives, this thread's messages are dropped. It is for trying out what may not be done.
class Silence {
 public:
  Silence();
  Silence(const Silence&) = delete;
  Silence& operator=(const Silence&) = delete;
  ~Silence();
};

}  // namespace tandem::log
