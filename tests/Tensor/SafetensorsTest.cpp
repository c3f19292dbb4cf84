#include "Tensor/Safetensors.h"

#include "Common/Assertions.h"
#include "Support/Text.h"

namespace moegen::test {
namespace {

Tensors parse(std::string_view bytes) {
  return parse_safetensors(bytes, [](const std::string &name) { return name != "unwanted"; });
}

// The header must be shorter than 256 bytes.
std::string file_of(std::string_view header, std::string_view body) {
  return cat(static_cast<char>(header.size()), std::string(7, '\0'), header, body);
}

Tensors assorted() {
  return {{"flags", Tensor::of(DType::Bool, {3}, {1, 0, 1})},
          {"halves", Tensor::of(DType::BF16, {1, 3}, {1, -2, 0.5})},
          {"none", Tensor::zeros(DType::F32, {0, 8})},
          {"scalar", Tensor::of(DType::I64, {}, {-5})}};
}

TEST(Safetensors, ReadsTheFormatAndSkipsWhatIsNotWanted) {
  const Tensors tensors = parse(file_of(R"({"__metadata__": {"format": "pt"}, "unwanted": {"dtype": "F8_E4M3"},
                                            "x": {"dtype": "F16", "shape": [1], "data_offsets": [1, 3]}})",
                                        "?\x01\x3c"));
  EXPECT_TRUE((tensors == Tensors{{"x", Tensor::of(DType::F16, {1}, {1 + 0x1p-10})}}));
}

TEST(Safetensors, ReadsWhatItWrites) { EXPECT_TRUE(parse(to_safetensors(assorted())) == assorted()); }

TEST(Safetensors, RefusesAFileCutAtAnyLength) {
  const std::string bytes = to_safetensors(assorted());
  for (std::size_t length = 0; length < bytes.size(); ++length)
    EXPECT_TRUE(refuses("cut short", [&] { parse(bytes.substr(0, length)); })) << length;
}

TEST(Safetensors, RefusesAMalformedHeader) {
  EXPECT_TRUE(refuses("not a safetensors file", [] { parse(std::string(8, '\xff') + "{}"); }));
  EXPECT_TRUE(refuses("not a safetensors file", [] { parse(file_of("[]", "")); }));
  EXPECT_TRUE(refuses("its header", [] { parse(file_of("{\"x\":", "")); }));
}

TEST(Safetensors, RefusesAMalformedTensorByName) {
  const std::vector<std::pair<const char *, const char *>> entries = {
      {"7", "shape is missing"},
      {R"({"shape": [1], "data_offsets": [0, 4]})", "dtype must be a string"},
      {R"({"dtype": "F64", "shape": [1], "data_offsets": [0, 8]})", "dtype 'F64'"},
      {R"({"dtype": "F32", "shape": [-1], "data_offsets": [0, 4]})", "shape must not be negative"},
      {R"({"dtype": "F32", "shape": [3], "data_offsets": [0, 8]})", "shape [3] does not match"},
      {R"({"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]})", "shape [4294967296"},
      {R"({"dtype": "F32", "shape": [1], "data_offsets": [4, 0]})", "data_offsets"},
      {R"({"dtype": "F32", "shape": [1], "data_offsets": [4]})", "data_offsets"},
  };
  for (const auto &[entry, message] : entries)
    EXPECT_TRUE(refuses(cat("tensor 'x': ", message), [&] { parse(file_of(cat("{\"x\":", entry, '}'), "12345678")); }));
}

} // namespace
} // namespace moegen::test
