#pragma once

#include <algorithm>
#include <cerrno>
#include <fcntl.h>
#include <filesystem>
#include <string>
#include <string_view>
#include <system_error>
#include <unistd.h>
#include <utility>

namespace moegen {

// errno, in words.
inline std::string last_failure() { return std::generic_category().message(errno); }

// An open file. Only its owner may write to one that this creates.
class Descriptor {
public:
  Descriptor(const std::filesystem::path &path, int flags) : number_(::open(path.c_str(), flags | O_CLOEXEC, 0644)) {}
  ~Descriptor() { close(); }
  Descriptor(const Descriptor &) = delete;
  Descriptor &operator=(const Descriptor &) = delete;

  [[nodiscard]] int number() const { return number_; }
  [[nodiscard]] bool is_open() const { return number_ >= 0; }
  // EINVAL is a file system that has no way to flush.
  [[nodiscard]] bool flush() const { return ::fsync(number_) == 0 || errno == EINVAL; }
  // Network file systems report a full disk only here.
  bool close() { return is_open() && ::close(std::exchange(number_, -1)) == 0; }

  [[nodiscard]] bool write(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = ::write(number_, bytes.data(), bytes.size());
      if (count < 0 && errno != EINTR)
        return false;
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return true;
  }

private:
  int number_;
};

} // namespace moegen
