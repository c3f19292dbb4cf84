// LLVM's support library calls arc4random, which glibc has had only since 2.36. With this hidden one, what is built
// on a later system still loads on Ubuntu 22.04.
#include <cstdint>

#include <sys/random.h>

extern "C" std::uint32_t arc4random() {
  std::uint32_t value = 0;
  // LLVM only names temporary files with it, and tries again after a clash.
  return ::getrandom(&value, sizeof(value), 0) < 0 ? 0 : value;
}
