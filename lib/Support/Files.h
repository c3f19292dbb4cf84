#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace moegen {

inline constexpr std::size_t kLongestTextFile = std::size_t{64} << 20;

// Refuses a file that is missing, unreadable or longer than `most_bytes`.
std::string read_file(const std::filesystem::path &path, std::size_t most_bytes);

// A text file as UTF-8 with no byte-order mark, whether it was saved as UTF-8 or as UTF-16.
std::string read_text_file(const std::filesystem::path &path);
// The same for the bytes of one.
std::string as_utf8(std::string text);

// Readers see the old file or the new one, never a part, and a failure leaves the old one. It keeps its
// permissions, and is refused if they forbid writing. Devices, pipes and whatever standard output leads to are written
// directly.
void write_file(const std::filesystem::path &path, std::string_view bytes);

// Those of the folder's files that have this extension. Returns their number.
int remove_files(const std::filesystem::path &folder, std::string_view extension);

// The folder and its parents. Only their owner may write to those that are new.
void make_folders(const std::filesystem::path &folder);

// Sorted. Empty if the folder cannot be read.
std::vector<std::filesystem::path> list_folder(const std::filesystem::path &folder);
// The same, but only a folder that does not exist counts as empty.
std::vector<std::filesystem::path> list_whole_folder(const std::filesystem::path &folder);

// Nothing has this name, as opposed to something that cannot be reached.
bool is_absent(const std::filesystem::path &path);

// A private folder that goes with this object.
class TemporaryFolder {
public:
  TemporaryFolder();
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder &) = delete;
  TemporaryFolder &operator=(const TemporaryFolder &) = delete;

  [[nodiscard]] const std::filesystem::path &path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

private:
  std::filesystem::path path_;
};

} // namespace moegen
