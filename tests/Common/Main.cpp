#include "Common/Main.h"

#include <vector>

#include <gtest/gtest.h>

#include "Common/ScopedVariable.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

std::vector<void (*)()> &test_adders() {
  static std::vector<void (*)()> adders;
  return adders;
}

class AddedTest : public testing::Test {
public:
  explicit AddedTest(std::function<void()> body) : body_(std::move(body)) {}

private:
  void TestBody() override { body_(); }

  std::function<void()> body_;
};

} // namespace

AtStart::AtStart(void (*add_tests)()) noexcept { test_adders().push_back(add_tests); }

void add_test(const std::string &suite, const std::string &name, const std::function<void()> &body) {
  testing::RegisterTest(suite.c_str(), name.c_str(), nullptr, nullptr, __FILE__, __LINE__,
                        [body] { return new AddedTest(body); });
}

} // namespace moegen::test

int main(int argc, char **argv) {
  // No test may read or fill the user's cache.
  const moegen::TemporaryFolder cache;
  const moegen::test::ScopedVariable cache_folder("MOEGEN_CACHE_DIR", cache.path());
  testing::InitGoogleTest(&argc, argv);
  for (const auto add_tests : moegen::test::test_adders())
    add_tests();
  return RUN_ALL_TESTS();
}
