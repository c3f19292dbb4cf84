#pragma once

#include <string>
#include <variant>
#include <vector>

#include "Compiler/Dialect.h"
#include "Spec/RouteSchedule.h"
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

// Builds the EmitC function of one kernel.
class KernelWriter {
public:
  // These start the function, before the op.
  KernelWriter(RouterOp router, const RouteSchedule &schedule);
  explicit KernelWriter(KernelOp kernel);
  void finish();

  // Of a router: its schedule, and the row that this thread works on.
  [[nodiscard]] const RouteSchedule &schedule() const { return schedule_; }
  [[nodiscard]] mlir::Value row() const { return row_; }

  // A number that no other call has had.
  int fresh_id() { return next_id_++; }

  void comment(llvm::StringRef text);
  // Makes the call. Its result, if `stage` has one, stands for that of `stage`.
  void lower(mlir::Operation *stage, const Call &call);
  void define(mlir::Value result, const Call &call);
  mlir::Value temporary(llvm::StringRef name, const Call &call);
  void name_layout(const Template &layout, llvm::StringRef type, llvm::ArrayRef<int> sizes);
  // A loop in which `element` takes each value of `range`.
  void open_loop(mlir::Value element, const Call &range);
  void close_loop();
  // Writes the function that is `owner`'s region, and returns its name.
  std::string device_function_of(mlir::Operation *owner);

private:
  KernelWriter(mlir::Operation *source, llvm::StringRef name, int threads);
  mlir::Type named(llvm::StringRef type, llvm::StringRef name);
  mlir::Operation *emit(const Call &call, mlir::TypeRange results);

  std::string name_;
  RouteSchedule schedule_;
  mlir::ImplicitLocOpBuilder builder_;
  mlir::Operation *kernel_ = nullptr;
  mlir::Value row_;
  mlir::IRMapping values_;
  llvm::StringSet<> names_;
  llvm::SetVector<llvm::StringRef> headers_;
  std::vector<std::pair<mlir::Operation *, std::string>> functions_;
  int next_id_ = 0;
};

std::string element_name(mlir::Type type);

// A C++ literal with exactly this value.
std::string float_literal(float value);

// EmitC numbers its variables. KernelWriter leaves each one's name in a comment in its type, and this puts it to use.
std::string name_variables(llvm::StringRef source);

} // namespace moegen::moe
