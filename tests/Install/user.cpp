#include <cstdio>

#include <moegen/moegen.h>

int main() {
  std::printf("%d\n", moegen::RouterSpec::from_model("deepseek-v3").experts);
  try {
    moegen::RouterSpec{.experts = 2, .top_k = 3}.validate();
  } catch (const moegen::Error &error) {
    std::puts(error.what());
  }
}
