#include <gtest/gtest.h>

#include "Common/ScopedVariable.h"
#include "Support/Files.h"

int main(int argc, char **argv) {
  // No test may read or fill the user's cache.
  const moegen::TemporaryFolder cache;
  const moegen::test::ScopedVariable cache_folder("MOEGEN_CACHE_DIR", cache.path());
  testing::InitGoogleTest(&argc, argv);
  return RUN_ALL_TESTS();
}
