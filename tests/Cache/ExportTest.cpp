#include "Cache/Export.h"

#include "Common/Assertions.h"
#include "Kinds/Registry.h"
#include "Kinds/Router/Spec.h"
#include "Support/Hash.h"

namespace moegen::test {
namespace {

Export sample() {
  return {{{{"A", {9, 0}, 132}, Spec(RouterSpec{.experts = 8, .top_k = 2})->of_kernels(), 16, "warp-rows2-vec1", 1.5}},
          {{hash_hex("one"), "first", {8, 0}, 13000, 24, 0, std::string("\0\n\xff", 3)},
           {hash_hex("two"), "second", {9, 0}, 12090, 32, 8, "image"}}};
}

TEST(Export, CarriesRecordsAndCubins) {
  const Export read = decode_export(encode_export(sample()));
  EXPECT_EQ(records_to_json(read.records), records_to_json(sample().records));
  ASSERT_EQ(read.cubins.size(), 2U);
  for (std::size_t i = 0; i < read.cubins.size(); ++i)
    EXPECT_EQ(encode_entry(read.cubins[i]), encode_entry(sample().cubins[i]));
  EXPECT_TRUE(decode_export(encode_export({})).cubins.empty());
}

TEST(Export, AnyCutOrChangedByteIsRefused) {
  const std::string sound = encode_export(sample());
  for (std::size_t at = 0; at < sound.size(); ++at) {
    std::string changed = sound;
    changed[at] ^= 1;
    EXPECT_TRUE(refuses("", [&] { decode_export(changed); })) << at;
    EXPECT_TRUE(refuses("", [&] { decode_export(sound.substr(0, at)); })) << at;
  }
}

TEST(Export, ANewerOneAsksForAnUpgrade) {
  EXPECT_TRUE(refuses("upgrade moe-gen", [] { decode_export("moe-gen export 2 anything\n"); }));
}

} // namespace
} // namespace moegen::test
