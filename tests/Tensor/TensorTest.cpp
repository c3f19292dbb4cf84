#include "Tensor/Tensor.h"

#include <cmath>
#include <cstring>

#include "Common/Assertions.h"

namespace moegen::test {
namespace {

unsigned encode(DType dtype, double value) {
  std::uint16_t bits = 0;
  std::memcpy(&bits, Tensor::of(dtype, {1}, {value}).bytes.data(), sizeof(bits));
  return bits;
}

double decode(DType dtype, unsigned bits) {
  return Tensor{dtype, {1}, {static_cast<char>(bits), static_cast<char>(bits >> 8)}}.number(0);
}

TEST(Tensor, HalvesHaveTheirStandardBits) {
  EXPECT_EQ(encode(DType::F16, 1), 0x3c00U);
  EXPECT_EQ(encode(DType::F16, -0.0), 0x8000U);
  EXPECT_EQ(encode(DType::F16, 0x1p-24), 0x0001U);
  EXPECT_EQ(encode(DType::F16, 65519), 0x7bffU);
  EXPECT_EQ(encode(DType::F16, 65520), 0x7c00U);
  EXPECT_EQ(encode(DType::BF16, -1.5), 0xbfc0U);
  EXPECT_EQ(encode(DType::BF16, 0x1p-133), 0x0001U);
  EXPECT_EQ(encode(DType::BF16, 1e39), 0x7f80U);
  EXPECT_EQ(largest_value(DType::F16), 65504);
  for (const DType dtype : {DType::F16, DType::BF16}) {
    EXPECT_TRUE(std::isnan(decode(dtype, encode(dtype, NAN))));
    EXPECT_EQ(decode(dtype, encode(dtype, -HUGE_VAL)), -HUGE_VAL);
  }
}

TEST(Tensor, HalvesRoundToNearestAndTiesToEven) {
  for (const DType dtype : {DType::F16, DType::BF16}) {
    for (unsigned bits = 0; decode(dtype, bits) < largest_value(dtype); ++bits) {
      const double middle = (decode(dtype, bits) + decode(dtype, bits + 1)) / 2;
      ASSERT_EQ(encode(dtype, decode(dtype, bits)), bits);
      ASSERT_EQ(encode(dtype, std::nextafter(middle, 0)), bits);
      ASSERT_EQ(encode(dtype, middle), bits + bits % 2);
      ASSERT_EQ(encode(dtype, std::nextafter(middle, HUGE_VAL)), bits + 1);
    }
  }
}

TEST(Tensor, MinusOneIsAllBitsSetInEveryIdType) {
  for (const DType dtype : {DType::I32, DType::U32, DType::I64}) {
    const Tensor tensor = Tensor::of(dtype, {1}, {-1});
    EXPECT_EQ(tensor.bytes, std::string(dtype == DType::I64 ? 8 : 4, '\xff'));
    EXPECT_EQ(tensor.integer(0), -1);
  }
}

} // namespace
} // namespace moegen::test
