// On NFS, appends from two hosts can overwrite each other, and a lock can outlive its holder. Renaming and removing are
// atomic there, so a writer makes an empty draft, removes all other drafts of the file, and only then reads it. Its
// rename then succeeds only if nobody has begun since, so no writer replaces a line that it did not see.
#include "Support/SharedFile.h"

#include <chrono>
#include <random>
#include <thread>

#include "Support/Descriptor.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Hash.h"
#include "Support/Outputs.h"

namespace fs = std::filesystem;

namespace moegen {
namespace {

constexpr int kMostAttempts = 64;
// A read fails on NFS if another host replaces the file meanwhile, so a failure is not final at once.
constexpr int kMostFailures = 5;
constexpr int kLongestPauseBits = 10; // of milliseconds

std::string text_of(const fs::path &file) { return is_absent(file) ? "" : read_text_file(file); }

// One writer's try at replacing the file.
class Turn {
public:
  explicit Turn(const fs::path &file)
      : file_(file), prefix_(cat(".moe-gen-", hash_hex(file.filename().string()), '-')),
        path_(file.parent_path() / cat(prefix_, std::hex, random_(), random_(), ".tmp")),
        draft_(path_, O_WRONLY | O_CREAT | O_EXCL) {
    if (!draft_.is_open())
      refuse("cannot write ", file_.string(), ": ", last_failure());
  }
  ~Turn() { ::unlink(path_.c_str()); }
  Turn(const Turn &) = delete;
  Turn &operator=(const Turn &) = delete;

  void end_the_others() const {
    for (const fs::path &other : list_whole_folder(file_.parent_path()))
      if (other != path_ && other.filename().string().starts_with(prefix_))
        ::unlink(other.c_str());
  }

  // False if another writer has ended this turn.
  bool commit(std::string_view text) {
    std::error_code missing;
    if (const fs::file_status old = fs::status(file_, missing); !missing)
      fs::permissions(path_, old.permissions() & fs::perms::all, missing);
    if (draft_.write(text) && draft_.flush() && draft_.close() && ::rename(path_.c_str(), file_.c_str()) == 0)
      return true;
    if (errno != ENOENT && errno != ESTALE)
      refuse("cannot write ", file_.string(), ": ", last_failure());
    return false;
  }

private:
  std::random_device random_;
  fs::path file_;
  std::string prefix_;
  fs::path path_;
  Descriptor draft_;
};

bool try_to_add(const fs::path &file, std::string_view line) {
  // Most ranks find their line there, and must not end anyone's turn.
  if (text_of(file).find(line) != std::string::npos)
    return true;
  check_writable(file);
  Turn turn(file);
  turn.end_the_others();
  std::string text = text_of(file);
  if (text.find(line) != std::string::npos)
    return true;
  if (text.find('\0') != std::string::npos) // read as text, it has been changed
    refuse(file.string(), " is not a text file");
  if (!text.empty() && !text.ends_with('\n'))
    text += '\n';
  return turn.commit(text.append(line) + '\n');
}

} // namespace

void add_line_once(const fs::path &path, std::string_view line) {
  if (std::error_code missing; fs::is_other(path, missing) || is_standard_output(path)) {
    write_file(path, cat(line, '\n'));
    return;
  }
  const fs::path file = destination_of(path);
  std::random_device random;
  int failures = 0;
  for (int attempt = 1; attempt <= kMostAttempts; ++attempt) {
    try {
      if (try_to_add(file, line))
        return;
    } catch (const Error &) {
      if (++failures == kMostFailures)
        throw;
    }
    // Writers that tried again at once would keep ending each other's turns.
    std::this_thread::sleep_for(std::chrono::milliseconds(random() % (1U << std::min(attempt, kLongestPauseBits))));
  }
  refuse("cannot write ", path.string(), ": other writers came first ", kMostAttempts, " times");
}

} // namespace moegen
