#pragma once

#include <string>
#include <variant>
#include <vector>

#include "Compiler/Dialect.h"
#include "Spec/Schedule.h"
#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringSet.h"

namespace moegen::moe {

// A call of the device library.
struct Call {
  llvm::StringRef header; // in templates/
  llvm::StringRef function;
  std::vector<std::string> template_arguments = {};
  std::vector<std::variant<mlir::Value, std::string>> arguments = {}; // the router's values, or C++ text
};

// Builds the EmitC function of one router.
class KernelWriter {
public:
  // Starts the function, before `router`.
  KernelWriter(RouterOp router, const Schedule &schedule);
  void finish();

  [[nodiscard]] const Schedule &schedule() const { return schedule_; }
  // The row that this thread works on.
  [[nodiscard]] mlir::Value row() const { return row_; }
  // A number that no other call has had.
  int fresh_id() { return next_id_++; }

  void comment(llvm::StringRef text);
  // Makes the call. Its result, if `stage` has one, stands for that of `stage`.
  void lower(mlir::Operation *stage, const Call &call);
  void define(mlir::Value result, const Call &call);
  mlir::Value temporary(llvm::StringRef name, const Call &call);
  // Writes a score's function, and returns its name.
  std::string device_function_of(ScoreOp score);

private:
  mlir::Type named(llvm::StringRef type, llvm::StringRef name);
  mlir::Operation *emit(const Call &call, mlir::TypeRange results);

  RouterOp router_;
  Schedule schedule_;
  mlir::ImplicitLocOpBuilder builder_;
  mlir::Operation *kernel_ = nullptr;
  mlir::Value row_;
  mlir::IRMapping values_;
  llvm::StringSet<> names_;
  llvm::SetVector<llvm::StringRef> headers_;
  std::vector<std::pair<ScoreOp, std::string>> functions_;
  int next_id_ = 0;
};

// A C++ literal with exactly this value.
std::string float_literal(float value);

// EmitC numbers its variables. KernelWriter leaves each one's name in a comment in its type, and this puts it to use.
std::string name_variables(llvm::StringRef source);

} // namespace moegen::moe
