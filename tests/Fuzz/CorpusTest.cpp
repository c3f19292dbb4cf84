// The fuzz targets on their seeds, and on every input that once broke one.
#include <gtest/gtest.h>

#include "Fuzz/Targets.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

TEST(FuzzCorpus, EachFileIsAcceptedOrRefusedAsItsNameSays) {
  for (const auto &[name, target] : fuzz_targets()) {
    const std::vector<std::filesystem::path> files = list_folder(std::filesystem::path(MOEGEN_CORPUS) / name);
    EXPECT_FALSE(files.empty()) << name;
    for (const std::filesystem::path &file : files) {
      SCOPED_TRACE(file);
      const bool accepted = target(read_file(file, 1 << 20));
      // Schedules' names come and go, and make good seeds either way.
      if (!file.filename().string().starts_with("either-"))
        EXPECT_NE(accepted, file.filename().string().starts_with("refused-"));
    }
  }
}

} // namespace
} // namespace moegen::test
