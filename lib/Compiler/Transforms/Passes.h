#pragma once

#include <memory>
#include <optional>

#include "Compiler/RowSpread.h"
#include "mlir/Pass/Pass.h"

namespace moegen::moe {

// moe-simplify: the rewrites that the spec implies. They alone may change a result's rounding.
std::unique_ptr<mlir::Pass> create_simplify_pass();

// moe-schedule: decides where values live and when loads happen. Only a router needs a `spread`.
std::unique_ptr<mlir::Pass> create_schedule_pass(const std::optional<RowSpread> &spread);

// moe-to-emitc: one template call for each stage of a scheduled kernel.
std::unique_ptr<mlir::Pass> create_lowering_pass();

} // namespace moegen::moe
