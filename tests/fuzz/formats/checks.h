#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "weights/formats/tensor.h"

namespace tandem::fuzz {

/// One input stands for several files, with this between them. seeds.py has the same.
inline constexpr std::string_view kNextFile = "<next file>";

inline std::vector<std::string_view> split_files(const uint8_t* data, size_t size, size_t most) {
  std::string_view rest(reinterpret_cast<const char*>(data), size);
  std::vector<std::string_view> files;
  for (size_t end = rest.find(kNextFile); end != std::string_view::npos && files.size() + 1 < most;
       end = rest.find(kNextFile)) {
    files.push_back(rest.substr(0, end));
    rest.remove_prefix(end + kNextFile.size());
  }
  files.push_back(rest);
  return files;
}

/// Bad input may throw an Error and nothing else, and none of its raw bytes may reach the message.
template <class Action>
void allow_error(const Action& action) {
  try {
    action();
  } catch (const Error& error) {
    TANDEM_CHECK(printable(error.what()) == error.what());
  }
}

/// A tensor that a reader accepted lies inside its file and can be decoded.
inline void check_tensor(const formats::Tensor& tensor) {
  TANDEM_CHECK(tensor.offset <= tensor.file->size() && tensor.bytes() <= tensor.file->size() - tensor.offset);
  TANDEM_CHECK(tensor.read_floats().size() == tensor.elements());
}

}  // namespace tandem::fuzz
