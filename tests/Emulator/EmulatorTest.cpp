// The emulator itself, on kernels of a few lines.
#include "Common/Assertions.h"
#include "Compiler/Emit/DeviceLibrary.h"
#include "Emulator/Sanitized.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

// Runs two blocks of two warps, with an element of `out` for each thread.
std::vector<unsigned> run(std::string_view body) {
  const std::string code =
      cat("#include \"core/intrinsics/dynamic_shared.cuh\"\n#include \"core/intrinsics/warp.cuh\"\n",
          "#include \"core/intrinsics/arrivals.cuh\"\n#include \"core/mail.cuh\"\n",
          "extern \"C\" __global__ void probe(unsigned *out) {\n",
          "const unsigned index = 64 * moe::block_index() + moe::thread_index();\n", body, "}\n");
  std::vector<unsigned> out(128);
  unsigned *pointer = out.data();
  void *parameter = static_cast<void *>(&pointer);
  sanitized_emulator()
      .load({.name = "probe", .source = with_templates(code), .threads = 64})
      ->launch(2, &parameter, {});
  return out;
}

TEST(Emulator, LanesExchangeValuesWithinTheirWarp) {
  const std::vector<unsigned> out = run("out[index] = 1000 * moe::warp_max(index) + moe::shuffle_xor(index, 5);");
  for (unsigned index = 0; index < out.size(); ++index)
    EXPECT_EQ(out[index], 1000 * (index | 31) + (index ^ 5));
}

TEST(Emulator, ABlockSharesItsDynamicMemoryUnderAnyType) {
  const std::vector<unsigned> out = run("moe::dynamic_shared<int>()[index % 64] = index; moe::sync_block();"
                                        "out[index] = moe::dynamic_shared<unsigned>()[63 - index % 64];");
  for (unsigned index = 0; index < out.size(); ++index)
    EXPECT_EQ(out[index], index ^ 63);
}

TEST(Emulator, StopsOnAShuffleThatNotEveryLaneReaches) {
  EXPECT_TRUE(fails(ErrorKind::Internal, "diverged in block 1",
                    [] { run("if (index != 70) out[index] = moe::shuffle_xor(index, 1);"); }));
}

TEST(Emulator, AWarpWaitsForALaterOnesArrivals) {
  const std::vector<unsigned> out = run(R"(
      __shared__ moe::u64 barrier;
      if (index % 64 == 0) moe::expect_arrivals(&barrier, 32);
      moe::sync_block();
      if (index % 64 < 32) { moe::await_phase(&barrier, 0); out[index] = out[index + 32]; }
      else { out[index] = index; moe::arrive(&barrier); })");
  for (unsigned index = 0; index < out.size(); ++index)
    EXPECT_EQ(out[index], index | 32);
}

// Lane l of the first block posts two values to lane l of the second.
constexpr std::string_view kPostAndCollect = R"(
    if (index % 64 >= 32) return;
    const moe::Mailbox mail = moe::mailbox_at(out);
    unsigned first[1], second[1];
    if (index < 64 && POSTS) mail.post(index, index, 7);
    if (index >= 64) { mail.collect<1, 0>(index - 64, first, second); mail.erase<1, 0>(index - 64); out[4 * (index - 64)] = first[0] + second[0]; })";

TEST(Emulator, MailIsDeliveredAndThenErased) {
  const std::vector<unsigned> out = run(replace_all(kPostAndCollect, "POSTS", "true"));
  for (unsigned index = 0; index < out.size(); ++index)
    EXPECT_EQ(out[index], index % 4 == 0 ? index / 4 + 7 : 0);
}

TEST(Emulator, StopsOnAWaitThatWouldNeverEnd) {
  EXPECT_TRUE(fails(ErrorKind::Internal, "block 1 waits for what will never come",
                    [] { run(replace_all(kPostAndCollect, "POSTS", "false")); }));
}

TEST(Emulator, ReportsAKernelThatDoesNotCompile) {
  EXPECT_TRUE(fails(ErrorKind::Internal, "no_such_function", [] { run("no_such_function();"); }));
}

TEST(EmulatorDeathTest, SanitizersWatchTheKernel) {
  EXPECT_DEATH(run("out[index + 1] = 0;"), "heap-buffer-overflow");
  EXPECT_DEATH(run("out[index] = 1U << index;"), "shift exponent");
}

} // namespace
} // namespace moegen::test
