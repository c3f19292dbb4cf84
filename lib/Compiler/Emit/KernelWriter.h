#pragma once

#include <string>
#include <variant>
#include <vector>

#include "Compiler/IR/Dialect.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

namespace moegen::moe {

// A call of the device library.
struct Call {
  llvm::StringRef header; // under templates/
  llvm::StringRef function;
  std::vector<std::string> template_arguments = {};
  std::vector<std::variant<mlir::Value, std::string>> arguments = {}; // the kernel's values, or C++ text
};

// What a router's layout is called in the CUDA.
inline constexpr const char *kRowLayout = "Layout";

// Builds the EmitC function of one kernel.
class KernelWriter {
public:
  // These start the function, before the op.
  KernelWriter(RouterOp router, SpreadAttr spread);
  explicit KernelWriter(KernelOp kernel);
  void finish();

  // Of a router: its schedule, and the row that this thread works on.
  [[nodiscard]] SpreadAttr spread() const { return spread_; }
  [[nodiscard]] mlir::Value row() const { return row_; }

  // Where a later stage is to load or store, if that has been worked out ahead. Otherwise it is null.
  mlir::Value &place_of(mlir::Operation *stage) { return places_[stage]; }

  // A number that no other call has had.
  int fresh_id() { return next_id_++; }
  // What the CUDA calls a value that has been lowered.
  [[nodiscard]] std::string name_of(mlir::Value value) const { return variables_.lookup(value); }
  // The type's name. The code that it needs is included.
  std::string use_element(mlir::Type type);

  // An empty one is left out.
  void comment(llvm::StringRef text);
  // Makes the call. Its result, if `stage` has one, stands for that of `stage`.
  void lower(mlir::Operation *stage, const Call &call);
  // Without a name, the variable gets the result's.
  void define(mlir::Value result, const Call &call, llvm::StringRef name = {});
  mlir::Value temporary(llvm::StringRef name, const Call &call);
  void define_layout(LayoutOp layout);
  // Writes the function that is the region of `owner`, unless an equal one has been written, and returns its name.
  std::string define_function(mlir::Operation *owner, llvm::StringRef purpose, llvm::ArrayRef<llvm::StringRef> inputs);
  void stand_for(mlir::Value value, const std::string &name) { variables_[value] = name; }
  void open_loop(ForEachOp loop);
  // Declares `result` as a copy of `usual`, and opens a block that runs if `condition` holds, and may assign to it.
  void open_branch(mlir::Value result, mlir::Value usual, const Call &condition);
  void assign(mlir::Value result, mlir::Value value);
  void close_block();
  // finish() closes it.
  void open_rows(EachRowOp loop);

private:
  KernelWriter(mlir::Operation *source, llvm::StringRef name, int threads, bool roomy);
  void write_alias(llvm::StringRef alias, const Call &instance);
  void write_function(llvm::StringRef name, mlir::Block &body, llvm::ArrayRef<llvm::StringRef> inputs);
  // Takes a name that is not yet among `taken` for `value`, and gives its type.
  mlir::Type declare(llvm::StringRef type, llvm::StringRef name, llvm::StringSet<> &taken, mlir::Value value = {});
  mlir::Operation *emit(const Call &call, mlir::TypeRange results);

  std::string name_;
  SpreadAttr spread_;
  mlir::ImplicitLocOpBuilder builder_;
  mlir::Operation *kernel_ = nullptr;
  mlir::Value row_;
  mlir::IRMapping values_;
  llvm::DenseMap<mlir::Value, std::string> variables_;
  llvm::DenseMap<mlir::Operation *, mlir::Value> places_;
  llvm::StringSet<> names_;
  llvm::SetVector<llvm::StringRef> headers_;
  std::vector<std::pair<mlir::Operation *, std::string>> functions_;
  int next_id_ = 0;
  bool loops_over_rows_ = false;
};

} // namespace moegen::moe
