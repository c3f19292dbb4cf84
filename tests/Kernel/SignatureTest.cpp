// A signature of no registered kind, with a second dynamic size and a tensor of three axes.
#include "Kernel/Signature.h"

#include "Check/ArgumentTensors.h"
#include "Common/Assertions.h"
#include "Runtime/CheckArguments.h"

namespace moegen::test {
namespace {

// Rows are copied into a batch of `capacity` rows for each of 3 experts.
Signature batching() {
  const Extent rows = Extent::rows();
  const Extent places = Extent::size("places");
  const Extent capacity = Extent::size("capacity");
  Signature signature(100, "split the batch");
  signature.add({.name = "tokens",
                 .role = Role::Input,
                 .dtype = DType::F32,
                 .shape = {rows, 4},
                 .stride = Extent::size("token_stride"),
                 .leads = true});
  signature.add({"order", Role::Indices, DType::I32, {places}});
  signature.add(
      {.name = "places", .role = Role::Size, .least = rows, .most = rows * 2, .hint = "it is the length of order"});
  signature.add(
      {.name = "capacity", .role = Role::Number, .is_optional = true, .least = ceil_div(places, 3), .most = 64});
  signature.add({"batches", Role::Output, DType::F16, {3, capacity, 4}});
  signature.add({.name = "total",
                 .role = Role::Output,
                 .dtype = DType::I32,
                 .shape = {1},
                 .is_optional = true,
                 .is_total = true});
  signature.add_if(false, {"unused", Role::Number});
  signature.finish(places * 16);
  return signature;
}

// Five rows and seven places, with every tensor 1024 bytes from the next.
class SignatureTest : public testing::Test {
protected:
  SignatureTest() {
    set("rows", 5);
    set("places", 7);
    set("workspace_bytes", 7 * 16);
    for (std::size_t offset = 0; const char *name : {"tokens", "order", "batches", "total", "workspace"})
      place(name, offset += 1024);
  }

  void set(const char *name, std::int64_t value) { frame[signature.at(name).slot].set(value); }
  void place(const char *name, std::size_t offset) {
    frame[signature.at(name).slot].point(&memory.at(offset), size_of(signature.at(name).dtype));
  }

  // NOLINTNEXTLINE(modernize-use-nodiscard)
  Frame checked() const {
    Frame whole = frame;
    signature.complete(whole);
    check_arguments(signature, whole);
    return whole;
  }
  [[nodiscard]] testing::AssertionResult is_refused(std::string_view part) const {
    return refuses(part, [&] { checked(); });
  }

  const Signature signature = batching();
  Frame frame = signature.usual();
  alignas(16) std::array<char, 8192> memory = {};
};

TEST_F(SignatureTest, ListsItsArgumentsInOrderWithEachStrideAfterItsMatrix) {
  std::vector<std::string_view> names;
  for (const Argument &argument : signature.listed())
    names.push_back(argument.name);
  EXPECT_EQ(names, (std::vector<std::string_view>{"rows", "tokens", "token_stride", "order", "places", "capacity",
                                                  "batches", "total"}));
  EXPECT_EQ(signature.unused_names(), std::vector<std::string_view>{"unused"});
  EXPECT_EQ(signature.at("batches").describe_with_role(), "out: f16 [3, capacity, 4]");
}

TEST_F(SignatureTest, FillsInSizesFromEarlierOnes) {
  EXPECT_EQ(signature.at("batches").shape_in(checked()), (std::vector<std::int64_t>{3, 3, 4}));
  EXPECT_EQ(checked()[signature.at("token_stride").slot].integer(), 4);
  set("capacity", 32);
  EXPECT_EQ(signature.at("batches").shape_in(checked()), (std::vector<std::int64_t>{3, 32, 4}));
}

TEST_F(SignatureTest, RefusesASizeOutsideARangeThatOtherSizesSet) {
  for (const std::int64_t capacity : {2, 65, -1}) {
    set("capacity", capacity);
    EXPECT_TRUE(is_refused("capacity must be from 3 to 64"));
  }
  for (const std::int64_t places : {0, 4, 11}) {
    set("places", places);
    EXPECT_TRUE(
        is_refused("places must be from 5 to 10, not " + std::to_string(places) + ": it is the length of order"));
  }
  set("rows", 101);
  EXPECT_TRUE(is_refused("rows must be from 0 to 100, not 101: split the batch"));
}

TEST_F(SignatureTest, ATensorOfThreeAxesTakesUpThemAll) {
  constexpr std::size_t kEnd = 3 * 1024 + 3 * 3 * 4 * 2;
  place("total", kEnd);
  EXPECT_NO_THROW(checked());
  place("total", kEnd - 4);
  EXPECT_TRUE(is_refused("batches overlaps total"));
}

TEST_F(SignatureTest, TheWorkspaceFollowsASecondSize) {
  set("places", 8);
  EXPECT_TRUE(is_refused("workspace must hold 128 bytes"));
}

TEST_F(SignatureTest, NoRowsAreWorkOnlyIfATotalIsWanted) {
  set("rows", 0);
  EXPECT_TRUE(signature.has_work(frame));
  set("total", 0);
  EXPECT_FALSE(signature.has_work(frame));
}

TEST_F(SignatureTest, NamedTensorsGiveEverySize) {
  Tensors inputs = {{"tokens", Tensor::zeros(DType::F32, {5, 4})}, {"order", Tensor::zeros(DType::I64, {10})}};
  EXPECT_EQ(blank_outputs(signature, inputs).at("batches").shape, (std::vector<std::int64_t>{3, 4, 4}));
  inputs["capacity"] = Tensor::of(DType::I64, {1}, {9});
  EXPECT_EQ(blank_outputs(signature, inputs).at("batches").shape, (std::vector<std::int64_t>{3, 9, 4}));
}

TEST(Signature, AKindsMistakesAreReportedByName) {
  Signature signature;
  signature.add({"values", Role::Input, DType::F32, {Extent::size("length")}});
  EXPECT_TRUE(fails(ErrorKind::Internal, "cannot take values", [&] { signature.add({"values", Role::Number}); }));
  EXPECT_TRUE(fails(ErrorKind::Internal, "has no length", [&] { signature.finish(); }));
}

} // namespace
} // namespace moegen::test
