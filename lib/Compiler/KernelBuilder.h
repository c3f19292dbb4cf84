#pragma once

#include <variant>

#include "Compiler/IR/Dialect.h"
#include "Kernel/Spec.h"
#include "llvm/ADT/StringMap.h"

namespace moegen::moe {

// Its name is that of the template's parameter. A string is C++.
struct TemplateArgument {
  llvm::StringRef name;
  std::variant<int, bool, std::string> value;
};

// A call's operand, and what the call does to the memory behind it. A tensor that no call writes is const.
struct Input {
  Input(mlir::Value given, Access how = Access::None) : value(given), access(how) {} // NOLINT(*-explicit-constructor)

  mlir::Value value;
  Access access;
};
inline Input reads(mlir::Value value) { return {value, Access::Read}; }
inline Input writes(mlir::Value value) { return {value, Access::Write}; }
inline Input updates(mlir::Value value) { return {value, Access::Update}; }

struct CallOptions {
  llvm::StringRef result = {};                  // its variable's name, if it has one
  std::vector<TemplateArgument> constants = {}; // after the layout
  bool early = false;                           // it touches nothing that a running kernel writes
  mlir::Value formula = {};                     // in the layout's place
};

// What building any kernel's stages takes.
class KernelBuilder {
public:
  // Starts `body` with the spec's arguments and the PDL trigger.
  KernelBuilder(const Spec &spec, mlir::Block &body);

  [[nodiscard]] mlir::ImplicitLocOpBuilder &builder() { return builder_; }

  template <class Op, class... Operands> Op add(Operands &&...operands) {
    return Op::create(builder_, std::forward<Operands>(operands)...);
  }

  // An instance of a class template, which the CUDA knows as `alias`. The calls that follow are made over it.
  mlir::Value layout(const Template &type, llvm::StringRef alias, llvm::ArrayRef<TemplateArgument> constants);
  void use_layout(mlir::Value layout) { layout_ = layout; }
  // Gives the call's result, if it has one. Null inputs are left out.
  mlir::Value call(const Template &function, llvm::ArrayRef<Input> inputs, const CallOptions &options = {});
  // A function of `inputs`, which are its body's arguments. The caller fills the body.
  FormulaOp formula(llvm::ArrayRef<llvm::StringRef> inputs);
  // A loop over a call's result. `body` adds its stages, given the element.
  void for_each(mlir::Value range, llvm::StringRef element, llvm::function_ref<void(mlir::Value)> body);

  // For a router: what the schedule pass is to apply. It leaves no trace in the ops.
  void spread_rows(const RowSpread &spread) { spread_ = spread; }
  [[nodiscard]] const std::optional<RowSpread> &spread() const { return spread_; }

  // Null if the spec has none of that name.
  [[nodiscard]] mlir::Value argument(llvm::StringRef name) const { return arguments_.lookup(name); }
  // Adds it to the arguments.
  mlir::Value workspace(DType dtype);
  // Makes the kernel a router: one that is written for a row of this many experts.
  void write_for_one_row(int experts);
  // For a router whose blocks have `threads` threads for other work: the stages that follow are for each of these rows.
  void for_each_row(mlir::Value rows, int threads);
  // Lets one block take all of a multiprocessor's registers.
  void make_roomy();
  // The arguments that no stage uses are dropped at the end, unless the kernel is to take them all.
  void keep_every_argument() { keeps_every_argument_ = true; }
  void finish();

  // The PDL wait, if the spec has PDL.
  void wait();
  void move_trigger_here();

  mlir::Type element_type(DType dtype);

private:
  mlir::Value declare(const Argument &argument, mlir::FloatAttr usual);

  mlir::Block &body_;
  mlir::ImplicitLocOpBuilder builder_;
  bool pdl_;
  bool keeps_every_argument_ = false;
  llvm::StringMap<mlir::Value> arguments_;
  mlir::Value last_argument_;
  mlir::Value layout_;
  std::optional<RowSpread> spread_;
};

} // namespace moegen::moe
