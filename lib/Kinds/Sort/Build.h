#pragma once

#include "Compiler/KernelBuilder.h"
#include "Kinds/Sort/Schedule.h"

namespace moegen::moe {

// A sort's stages, in a kernel of its own or among a router's.
class SortBuilder {
public:
  // Adds the stages that can run before the PDL wait.
  SortBuilder(KernelBuilder &kernel, const SortSpec &spec, const Launch &launch);

  // The rest of a kernel of its own.
  void build();

  // In a router: once its loads are under way, and at its end.
  void fill();
  void sort_columns(mlir::Value ids, mlir::Value weights);
  // In their place, where the router's blocks post their columns: the work of the launch's last block, which ends with
  // it.
  void sort_mail(mlir::Value mail);

private:
  [[nodiscard]] mlir::Value given(llvm::StringRef name) const { return kernel_.argument(name); }
  [[nodiscard]] Input output(llvm::StringRef name) const { return writes(given(name)); }
  void wait_for_block();
  mlir::Value experts_of(mlir::Value ids);
  [[nodiscard]] Input labels() const;
  mlir::Value fetch_few(mlir::Value experts);
  void place_few(mlir::Value experts, mlir::Value id, mlir::Value weights);
  mlir::Value place_few_slots(mlir::Value planes, mlir::Value weights);
  void count(mlir::Value experts);
  void place_tile(mlir::Value experts);
  void place_tile_in_blocks(mlir::Value experts, mlir::Value first, mlir::Value cursors);
  void place_tile_ragged(mlir::Value experts, mlir::Value first, mlir::Value cursors);
  void place_tile_aligned(mlir::Value experts, mlir::Value first, mlir::Value cursors);
  mlir::Value clear_counts();
  mlir::Value block_tables();
  [[nodiscard]] std::vector<TemplateArgument> ranks() const;
  void store_destinations(mlir::Value experts);

  KernelBuilder &kernel_;
  std::string_view task_;
  SortSpec spec_;
  SortSchedule schedule_;
  mlir::Value layout_, tile_, blocking_, room_, counts_;
};

} // namespace moegen::moe
