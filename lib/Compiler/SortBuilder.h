#pragma once

#include "Compiler/KernelBuilder.h"
#include "Spec/Launches.h"

namespace moegen::moe {

// A sort's stages, in a kernel of its own or among a router's.
class SortBuilder {
public:
  enum class Blocks : std::uint8_t { One, Many };

  // Adds the stages that can run before the PDL wait.
  SortBuilder(const SortSpec &spec, KernelBuilder &kernel, int threads, Blocks blocks);

  // The rest of a kernel of its own.
  void build(Task task, bool recount);

  // In a router: once its loads are under way, and at its end.
  void fill();
  void sort_columns(mlir::Value ids, mlir::Value weights);

private:
  mlir::Value experts_of(mlir::Value ids);
  void place(mlir::Value experts, mlir::Value first, mlir::Value weights);

  SortSpec spec_;
  KernelBuilder &kernel_;
  Blocks grid_;
  mlir::Value tile_, blocking_, counts_;
};

} // namespace moegen::moe
