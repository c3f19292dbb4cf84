// What keeps a write from losing a file.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace moegen {

bool is_standard_output(const std::filesystem::path &path);

// The file that a write to `path` makes or replaces: absolute, and past any links, whether or not it exists.
std::filesystem::path destination_of(const std::filesystem::path &path);

// Refuses a file that has no write bit. Neither a rename nor root would heed that.
void check_not_protected(const std::filesystem::path &path);

// Refuses a path that write_file() cannot or must not write.
void check_writable(const std::filesystem::path &path);

struct OutputFile {
  std::string flag; // that named it
  std::filesystem::path path;
};

// The files that a command is going to write, each of which must be writable and distinct. While this lives, reading
// one of them is refused, so the command needs no list of the inputs that its inputs name. There is one at a time.
class ReservedOutputs {
public:
  explicit ReservedOutputs(std::vector<OutputFile> files);
  ~ReservedOutputs();
  ReservedOutputs(const ReservedOutputs &) = delete;
  ReservedOutputs &operator=(const ReservedOutputs &) = delete;

  // read_file() calls this, and so must any other reader.
  static void check_input(const std::filesystem::path &path);

private:
  std::vector<OutputFile> files_;
};

} // namespace moegen
