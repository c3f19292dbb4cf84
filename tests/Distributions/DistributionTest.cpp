#include <cmath>

#include "Common/Assertions.h"
#include "Distributions/Source.h"
#include "Support/Files.h"

namespace moegen::test {
namespace {

using Table = std::vector<std::vector<float>>;

// Of four experts.
Table probabilities(std::string_view source) {
  const Source read = Source::read(source, 4);
  Table table;
  for (const int number : read.numbers())
    table.push_back(read.entry(number).probabilities);
  return table;
}

// A layer that is `real` has no shares.
Table placed(std::string_view source, int layers, const std::vector<int> &routed = {}) {
  Table table;
  for (const auto &[mode, shares] : Source::read(source, 4).of_layers(layers, routed))
    table.push_back(mode == SampleMode::TopK ? std::vector<float>() : shares);
  return table;
}

class DistributionFile : public testing::Test {
protected:
  std::string saved(std::string_view name, std::string_view text) {
    write_file(folder_ / name, text);
    return folder_ / name;
  }

  void expect_refusals(std::string_view name, std::initializer_list<std::pair<const char *, const char *>> cases) {
    for (const auto &[text, message] : cases)
      EXPECT_TRUE(refuses(std::string(name) + ": " + message, [&] { probabilities(saved(name, text)); })) << text;
  }

  const std::vector<float> first = {0.5, 0.25, 0.125, 0.125};
  const std::vector<float> second = {0, 0.75, 0, 0.25};

private:
  TemporaryFolder folder_;
};

TEST(Distribution, EvenOnesDifferInModeAndServeEveryLayer) {
  for (const auto &[name, mode] : {std::pair("real", SampleMode::TopK), std::pair("uniform", SampleMode::Draw),
                                   std::pair("balanced", SampleMode::RoundRobin)}) {
    const std::vector<LayerDistribution> layers = Source::read(name, 4).of_layers(3);
    ASSERT_EQ(layers.size(), 3U);
    EXPECT_EQ(layers[2].mode, mode);
    EXPECT_EQ(layers[2].probabilities, std::vector<float>(4, 0.25));
  }
}

TEST(Distribution, SkewedOnesFollowTheirFormulas) {
  EXPECT_EQ(probabilities("zipf:1"), (Table{{0.48F, 0.24F, 0.16F, 0.12F}}));
  EXPECT_EQ(probabilities("hot:2:0.8"), (Table{{0.4F, 0.4F, 0.1F, 0.1F}}));
  EXPECT_EQ(probabilities("hot:2:80%"), probabilities("hot:2:0.8"));
  EXPECT_EQ(probabilities("spread:2:80%"), (Table{{0.4F, 0.1F, 0.4F, 0.1F}}));
  EXPECT_EQ(probabilities("rank:2:80%"), probabilities("hot:2:80%"));
  EXPECT_EQ(probabilities("rank:2:80%:1"), (Table{{0.1F, 0.1F, 0.4F, 0.4F}}));
}

TEST(Distribution, ALogNormalHasItsSigmaAndItsSeedOnlyMovesExperts) {
  std::vector<float> shares = Source::read("lognormal:0.8", 1000).entry(0).probabilities;
  double sum = 0;
  double squares = 0;
  for (const double share : shares) {
    sum += std::log(share);
    squares += std::pow(std::log(share), 2);
  }
  EXPECT_NEAR(std::sqrt(squares / 1000 - std::pow(sum / 1000, 2)), 0.8, 0.002);
  std::vector<float> moved = Source::read("lognormal:0.8:5", 1000).entry(0).probabilities;
  EXPECT_NE(moved, shares);
  EXPECT_FALSE(std::ranges::is_sorted(shares));
  std::ranges::sort(shares);
  std::ranges::sort(moved);
  for (std::size_t i = 0; i < shares.size(); ++i)
    ASSERT_FLOAT_EQ(moved[i], shares[i]);
}

TEST(Distribution, BadNamesSayWhatToWrite) {
  for (const auto &[source, message] : {std::pair("zipf", "zipf:S"),
                                        {"zipf:-1", "S must be 0 or more"},
                                        {"zipf:nan", "S must be a finite number"},
                                        {"hot:2", "hot:N:SHARE"},
                                        {"hot:4:0.5", "fewer than the 4 experts"},
                                        {"hot:2:80", "from 0% to 100%"},
                                        {"rank:3:50%", "divide the 4 experts"},
                                        {"rank:2:50%:2", "WHICH must be from 0 to 1"},
                                        {"spread:0:50%", "N must be at least 1"},
                                        {"lognormal:-1", "SIGMA must be 0 or more"},
                                        {"unifrom", "is not real, uniform"}})
    EXPECT_TRUE(refuses(message, [&] { probabilities(source); })) << source;
}

TEST(Distribution, NormalizingRescalesAnyFiniteWeights) {
  EXPECT_EQ(normalized(std::vector{1.5e308, 1.5e308}, 2), std::vector<float>(2, 0.5));
  EXPECT_EQ(normalized(std::vector{5e-324, 0.0}, 2), (std::vector<float>{1, 0}));
  for (const double bad : {-1.0, std::nan(""), HUGE_VAL})
    EXPECT_TRUE(refuses("expert 1 must be", [&] { normalized(std::vector{1.0, bad}, 2); }));
  EXPECT_TRUE(refuses("every expert has 0", [] { normalized(std::vector{0.0, 0.0}, 2); }));
  EXPECT_TRUE(refuses("2 values for 3 experts", [] { normalized(std::vector{1.0, 1.0}, 3); }));
}

TEST_F(DistributionFile, JsonHoldsOneOrOneALayer) {
  EXPECT_EQ(probabilities(saved("a.json", "[4, 2, 1, 1]")), Table{first});
  EXPECT_EQ(probabilities(saved("no-extension", "[[4, 2, 1, 1], [0, 0.75, 0, 0.25]]")), (Table{first, second}));
  const std::string mixed = saved("a.json", R"({"version": 1, "layers": ["real", [4, 2, 1, 1], "balanced"]})");
  const std::vector<LayerDistribution> layers = Source::read(mixed, 4).of_layers(3);
  EXPECT_EQ(layers[0].mode, SampleMode::TopK);
  EXPECT_EQ(layers[1].mode, SampleMode::Draw);
  EXPECT_EQ(layers[1].probabilities, first);
  EXPECT_EQ(layers[2].mode, SampleMode::RoundRobin);
  EXPECT_TRUE(refuses("a.json: it has 3 distributions for 4 layers", [&] { placed(mixed, 4); }));
}

TEST_F(DistributionFile, AJsonListOfStringsIsLayersOnlyIfOneIsAName) {
  const std::vector<LayerDistribution> layers = Source::read(saved("a.json", R"(["uniform", "real"])"), 4).of_layers(2);
  ASSERT_EQ(layers.size(), 2U);
  EXPECT_EQ(layers[0].mode, SampleMode::Draw);
  EXPECT_EQ(layers[1].mode, SampleMode::TopK);
  EXPECT_EQ(probabilities(saved("a.json", R"(["4", "2", "1", "1"])")), Table{first});
  expect_refusals("a.json", {{R"(["unifrom", "real"])", "layer 0: a distribution must be"}});
}

TEST_F(DistributionFile, BadJsonIsRefusedByPlace) {
  expect_refusals("a.json", {{"[[1, 1, 1, 1], [1, 1, -2, 1]]", "layer 1: expert 2 must be"},
                             {"[1, NaN, 1, 1]", "expert 1 must be"},
                             {"[[1, 1, 1, 1], [1, 1]]", "layer 1: 2 values for 4 experts"},
                             {R"({"layers": ["other.json"]})", "layer 0: a distribution must be"},
                             {R"({"layers": []})", "layers is empty"},
                             {R"({"version": 1, "layer": []})", "unknown field 'layer'"},
                             {R"({"version": 2, "steps": []})", "version 2 is newer"}});
}

TEST_F(DistributionFile, CsvRowsAreReadAsPeopleSaveThem) {
  for (const char *text : {
           "4,2,1,1\n0,3,0,1",
           "\xef\xbb\xbf\"4\", \"2\",1,1,\r\n\r\n,,,\r\n0,3,0,1,\r\n",
           "0,5;0,25;0,125;0,125\n0;75%;0;25 %\n",
           "# saved by numpy\n4e0,2e0,1e0,1e0\n0,3,0,1\n",
           "caf\xe9,4,2,1,1\nth\xe9,0,3,0,1\n", // Windows-1252
           "50\xc2\xa0%;25\xc2\xa0%;12,5\xc2\xa0%;12,5\xc2\xa0%\n0;3;0;1\n",
           "Load; by layer, \"run\" A\n\nlayer\te0\te1\te2\te3\n1\t4\t2\t1\t1\n2\t0\t3\t0\t1\n",
           "4.000e+00 2.000e+00 1.000e+00 1.000e+00\n0 3 0 1\n",
           "4|2|1|1\n0|3|0|1\n",
           "0,1,2,3\n4,2,1,1\n0,3,0,1\n",
           ",0,1,2,3\n0.0,4,2,1,1\n1.0,0,3,0,1\n",
           "Layer,1,2,3,4\n\"first, dense\",4,2,1,1\nsecond,0,3,0,1\n",
           ";;4;2;1;1\r;;0;3;0;1\r",
       })
    EXPECT_EQ(probabilities(saved("a.csv", text)), (Table{first, second})) << text;
  EXPECT_EQ(probabilities(saved("a.csv", "0,4,2,1,1\n1,0,3,0,1\n2,4,2,1,1")), (Table{first, second, first}));
}

TEST_F(DistributionFile, ACsvColumnIsOneDistribution) {
  for (const char *text : {"4\n2\n1\n1\n", "load\n0.5\n0.25\n0.125\n0.125", "expert,tokens\n0,4\n1,2\n2,1\n3,1\n",
                           ",0\n0,4\n1,2\n2,1\n3,1\n", "e0;0,5\ne1;0,25\ne2;0,125\ne3;0,125\n"})
    EXPECT_EQ(probabilities(saved("a.csv", text)), Table{first}) << text;
}

TEST_F(DistributionFile, AmbiguousCsvIsRefused) {
  expect_refusals("a.csv",
                  {{"0,1,2,3\n", "line 1 could be expert numbers"},
                   {"1,2,3,4\n4,2,1,1\n", "line 1 could be expert numbers"},
                   {"0,4,2,1,1\n", "line 1: 5 values for 4 experts; if the first column"},
                   {"900;1,200;7;7\n", "line 1: '1,200' could be thousands"},
                   {"1 200\n2 300\n3 400\n4 500\n", "line 1: '1 200' could be thousands"},
                   {"900;1.200;7;7\n", "line 1: '1.200' could be thousands"},
                   {"0,5\n0,25\n0,125\n0,125\n", "line 1: 2 values for 4 experts; give a row"},
                   {"layer 1,4,2,1,1\nlayer 1,4,2,1,1\n", "'layer 1' is there twice"},
                   {"first,4,2,1,1\nl2,4,2,1,1\nl1,4,2,1,1\n", "'l1' comes after 'l2'"},
                   {"e0,e1,e10,e2\n4,2,1,1\n", "line 1: numbers are missing before 'e10'"},
                   {"expert,count,share\n0,4,.5\n1,2,.25\n2,1,.125\n3,1,.125\n", "line 1: with a row for each expert"},
                   {"expert\n2\n0\n1\n3\n", "its only column could be expert numbers"},
                   {"layer,a,b,c,d\nn/a,4,2,1,1\n4,0,3,0,1\n", "'n/a' is not a number, as other labels are"},
                   {"3,0,900\n3,1,50\n", "line 1: 3 values for 4 experts; if each row is one expert"},
                   {"a,4,2,1,1\nTotal,4,2,1,1\n", "'Total' is neither"},
                   {"layer0,layer1,layer2,layer3\n4,2,1,1\n", "lines 2 to 2: 1 value for 4 experts"}});
}

TEST_F(DistributionFile, NoLayerOrExpertOfACsvTakesAnothersPlace) {
  expect_refusals("a.csv", {{"real\n4,2,1,1\n0,3,0,1\n", "line 1: only a JSON file can name a source"},
                            {"layer,a,b,c,d\nl0,Real\nl1,4,2,1,1\nl2,0,3,0,1\n", "line 2: only a JSON file"},
                            {"layer,a,b,c,d\nl0,,,,\nl1,4,2,1,1\nl2,0,3,0,1\n", "line 2: 'l0' has no values"},
                            {"real,real,real,real\n4,2,1,1\n", "line 1: only a JSON file"},
                            {"layer,a,b,c,d\nl0,-,-,-,-\nl1,4,2,1,1\nl2,0,3,0,1\n", "line 2: 'l0' has no values"},
                            {"e0_load,e1_load,e3_load,e4_load\n4,2,1,1\n", "line 1: numbers are missing"},
                            {"expert,count\n0,4\n1,2\n2,1\n7,1\n", "numbers are missing before '7'"},
                            {"e0,e1,e2,e7\n4,2,1,1\n", "line 1: numbers are missing before 'e7'"}});
  EXPECT_EQ(probabilities(saved("a.csv", "layer 7,4,2,1,1\n")), Table{first});
  EXPECT_EQ(probabilities(saved("a.csv", "expert,real\n0,4\n1,2\n2,1\n3,1\n")), Table{first});
  EXPECT_EQ(probabilities(saved("a.csv", "m.0.mlp,4,2,1,1\nm.1.mlp,0,3,0,1\n")), (Table{first, second}));
}

TEST_F(DistributionFile, LabelsAreFollowed) {
  for (const char *text : {
           "layer,a,b,c,d\n3,0,3,0,1\n1,4,2,1,1\n",
           "note,e0,e1,e2,e3,Layer ID\nfine,4,2,1,1,1\n,0,3,0,1,3\n",
           "m.1.mlp,4,2,1,1\nm.3.mlp,0,3,0,1\n",
           "layer,e3,e1,e0,e2\n1,1,2,4,1\n3,1,3,0,0\n",
           "expert_id,1,3\n0,4,0\n1,2,3\n2,1,0\n3,1,1\n",
           ",layer3,layer1\n1,3,2\n0,0,4\n2,0,1\n3,1,1\n",
           "layer_id,expert_id,count\n3,1,3\n3,3,1\n1,0,4\n1,1,2\n1,2,1\n1,3,1\n",
           "Tokens;Expert;Layer\n3;E2;L3\n1;E4;L3\n4;E1;L1\n2;E2;L1\n1;E3;L1\n1;E4;L1\n",
           ",step,layer,expert,load\n0,0,1,0,3\n1,1,1,0,1\n2,0,1,1,2\n3,0,1,2,1\n4,0,1,3,1\n5,0,3,1,3\n6,1,3,3,1",
       })
    EXPECT_EQ(placed(saved("a.csv", text), 4, {1, 3}), (Table{{}, first, {}, second})) << text;
  EXPECT_EQ(probabilities(saved("a.csv", "count,expert\n1,2\n4,0\n1,3\n2,1\n")), Table{first});
  EXPECT_EQ(probabilities(saved("a.csv", "expert_id,0,1,2,3\n0,4,4,4,4\n1,2,2,2,2\n2,1,1,1,1\n3,1,1,1,1\n")),
            Table(4, first));
  EXPECT_EQ(probabilities(saved("a.csv", "expert,0,1,2,3\n0,4,2,1,1\n1,0,3,0,1\n")), (Table{first, second}));
}

TEST_F(DistributionFile, ALongTableThatCouldBeMisreadIsRefused) {
  expect_refusals("a.csv", {{"layer,expert,count\n0,0,4\n0,3,1\n0,0,2\n", "line 4: layer 0 has expert 0 again"},
                            {"layer,expert,count\n0,0,4\n0,2,1\n", "its experts go from 0 to 2, and the router has 4"},
                            {"layer,expert,count\n0,0,4\n0,9,1\n", "line 3: the expert must be a whole number"},
                            {"layer,expert,count\n0,0,4\nTotal,,4\n", "line 3: the layer must be a whole number"},
                            {"layer,expert,count\n0,0,4\n0,3,-1\n", "line 3: expert 3 must be a finite number"},
                            {"layer,expert,count\n0,0,4\n0,3,1,200\n", "line 3: 4 cells under a header of 3"},
                            {"layer;expert;count\n0;0;4\n0;3;1.200\n", "line 3: '1.200' could be thousands"},
                            {"layer,expert,count,share\n0,0,4,1\n", "line 1: beside the layer and the expert"},
                            {"layer,physical_expert,count\n0,0,4\n", "line 1: 'physical_expert' is not"}});
}

TEST_F(DistributionFile, SglangsDumpIsReadWithOrWithoutSteps) {
  for (const char *text : {R"({"rank": 0, "logical_count": [[0, 0, 0, 0], [4, 2, 1, 1]], "more": null})",
                           R"({"logical_count": [[[0, 0, 0, 0], [3, 0, 1, 0]], [[0, 0, 0, 0], [1, 2, 0, 1]]]})"}) {
    EXPECT_EQ(placed(saved("a.json", text), 2), (Table{{}, first}));
    EXPECT_EQ(placed(saved("a.json", text), 2, {1}), (Table{{}, first}));
    EXPECT_TRUE(refuses("its layer 0 has 0, which only a dense", [&] { placed(saved("a.json", text), 2, {0, 1}); }));
  }
  expect_refusals(
      "a.json",
      {{R"({"logical_count": [[[1, 1, 1, 1]], []]})", "logical_count: step 1 must be a list of 1"},
       {R"({"logical_count": [[[1, 1, 1, 1]], [[1, -1, 1, 1]]]})", "logical_count: step 1, layer 0: expert 1"},
       {R"({"logical_count": [[0, 0, 0, 0], [0, 0, 0, 0]]})", "every expert has 0"}});
}

TEST_F(DistributionFile, ATableOfTheRoutedLayersAloneIsPlaced) {
  for (const std::string &path :
       {saved("a.json", "[[4, 2, 1, 1], [0, 3, 0, 1]]"), saved("a.csv", ",a,b,c,d\n0,4,2,1,1\n1,0,3,0,1")}) {
    EXPECT_EQ(placed(path, 4, {1, 3}), (Table{{}, first, {}, second}));
    EXPECT_TRUE(refuses("2 distributions for 4 layers; give one for each layer, or for each of the 3 that",
                        [&] { placed(path, 4, {1, 2, 3}); }));
  }
  const std::string from_1 = saved("a.csv", "layer,a,b,c,d\n1,4,2,1,1\n2,0,3,0,1\n");
  EXPECT_TRUE(refuses("it has a layer 2, and the model's last is 1", [&] { placed(from_1, 2); }));
  EXPECT_TRUE(refuses("it has no layer 0", [&] { placed(from_1, 3, {0, 1, 2}); }));
}

TEST_F(DistributionFile, AFormThatIsNotReadIsNamed) {
  expect_refusals("a.json", {{R"({"records": []})", "it is SGLang's record of each pass"},
                             {R"({"physical_to_logical_map": [[0]]})", "it is a placement"},
                             {R"({"choices": []})", "it is a response with each token's experts; the Python package"},
                             {"[[[0, 1]]]", "a list with three axes"},
                             {"\x93NUMPY", "it is a NumPy array; the Python package"}});
  expect_refusals("a.pt", {{"", "it is a torch file"}});
  expect_refusals("a.xlsx", {{"PK", "it is an Excel workbook; save it as"}});
}

TEST_F(DistributionFile, BadCsvIsRefusedByPlace) {
  expect_refusals("a.csv", {{"\"two\nlines\"\n4,2,1,1\n\n4,-2,1,1\n", "line 5 (layer 1): expert 1 must be"},
                            {"4,2,,1\n", "line 1 (layer 0): expert 2 must be a plain number"},
                            {"#N/A,2,1,1\n4,2,1,1\n", "line 1 (layer 0): expert 0 must be a plain number"},
                            {"layer,a,b,c,d\n0,4,2,1,\n", "line 2 (layer 0): 3 values for 4 experts"},
                            {"4\n2\nnan\n1\n", "lines 1 to 4: expert 2 must be"},
                            {"4,2,1,1\n\"4,2,1,1\n", "line 2: a quotation mark"},
                            {"", "it has no row of numbers"}});
}

} // namespace
} // namespace moegen::test
