// The sort, from C++ and from C.
#include "moegen/sort.h"

#include "Api/CFace.h"
#include "Api/SortMembers.h"
#include "Kinds/Sort/Spec.h"

// NOLINTNEXTLINE(readability-identifier-naming): the C header names it.
struct moegen_sorter : moegen::Prepared {};

namespace moegen {
namespace {

template <class Args> std::vector<Member> members() {
  const Args args = {};
  return with_sort_outputs(args, {MOEGEN_MEMBER(rows), MOEGEN_MEMBER(ids), MOEGEN_MEMBER(weights),
                                  MOEGEN_MEMBER(expert_map), MOEGEN_MEMBER(workspace), MOEGEN_MEMBER(workspace_bytes)});
}

} // namespace

template <> std::vector<Member> members_of<SortArgs>() { return members<SortArgs>(); }

Sorter::Sorter(const SortSpec &spec, int device, const PrepareOptions &options)
    : prepared_(prepare_face(spec, device, options, members_of<SortArgs>())) {}
const SortSpec &Sorter::spec() const { return *prepared_->plan().spec().as<SortSpec>(); }
std::size_t Sorter::workspace_bytes(std::int64_t max_rows) const { return prepared_->plan().workspace_bytes(max_rows); }
void Sorter::launch(const SortArgs &args, void *stream) const { prepared_->launch(&args, stream); }

void tune(const SortSpec &spec, int device, const TuneOptions &options) { tune_face(spec, device, options); }

} // namespace moegen

using namespace moegen;

moegen_status moegen_sorter_prepare(const moegen_spec *spec, int device, const moegen_prepare_options *options,
                                    moegen_sorter **sorter) {
  return prepare_handle(sort_kind(), spec, device, options, members<moegen_sort_args>, sorter, "sorter");
}

moegen_status moegen_sorted_length(int experts, int64_t slots, int64_t block_size, int64_t *length) {
  return guarded([&] { *required(length, "length") = sorted_length(experts, slots, block_size); });
}

moegen_status moegen_aligned_length(int experts, int64_t slots, int64_t block_size, int64_t *length) {
  return guarded([&] { *required(length, "length") = aligned_length(experts, slots, block_size); });
}

moegen_status moegen_sorter_workspace_bytes(const moegen_sorter *sorter, int64_t max_rows, size_t *bytes) {
  return handle_workspace_bytes(sorter, "sorter", max_rows, bytes);
}

moegen_status moegen_sorter_launch(const moegen_sorter *sorter, const moegen_sort_args *args, void *stream) {
  return launch_handle(sorter, "sorter", args, stream);
}

void moegen_sorter_destroy(moegen_sorter *sorter) { delete sorter; }
