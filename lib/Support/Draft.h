#pragma once

#include <cstdint>
#include <filesystem>
#include <string_view>
#include <utility>

namespace moegen {

// A file's next contents, written beside it under another name. Unless it is committed, it goes with this object.
class Draft {
public:
  // Without a flush, a power cut can leave the committed file empty.
  enum class Flush : std::uint8_t { No, Yes };

  Draft(std::filesystem::path target, std::string_view bytes, Flush flush = Flush::No);
  Draft(Draft &&other) noexcept : target_(std::move(other.target_)), path_(std::exchange(other.path_, {})) {}
  Draft &operator=(Draft &&) = delete;
  ~Draft();

  // Takes on those of the target, if it exists.
  void keep_permissions() const;
  // Takes the target's place in one step. A link or a pipe that is there is replaced, and not written through.
  void commit();

private:
  std::filesystem::path target_;
  std::filesystem::path path_;
};

// Removes the drafts that killed writers left in the folder.
void remove_abandoned_drafts(const std::filesystem::path &folder);

} // namespace moegen
