// What the C functions of every kind do. A kind's handle is a struct that derives from Prepared.
#pragma once

#include "Api/CBoundary.h"
#include "Api/Face.h"

namespace moegen {

template <class Handle>
moegen_status prepare_handle(const Kind &kind, const moegen_spec *spec, int device,
                             const moegen_prepare_options *options, std::vector<Member> (*members)(), Handle **handle,
                             const char *name) {
  return create(handle, name, [&] {
    const Spec &given = required(spec, "spec")->spec;
    if (&given->kind() != &kind)
      refuse("the spec's kernel is ", given->kind().name, ", and this call needs ", kind.name);
    PrepareOptions chosen;
    if (const char *schedule = options == nullptr ? nullptr : read_struct(options, "options").schedule)
      chosen.schedule = schedule;
    return *prepare_face(given, device, chosen, members());
  });
}

inline moegen_status handle_workspace_bytes(const Prepared *handle, const char *name, std::int64_t max_rows,
                                            std::size_t *bytes) {
  return guarded([&] { *required(bytes, "bytes") = required(handle, name)->plan().workspace_bytes(max_rows); });
}

template <class Args>
moegen_status launch_handle(const Prepared *handle, const char *name, const Args *args, void *stream) {
  return guarded([&] {
    const Prepared &prepared = *required(handle, name);
    const Args whole = read_struct(args, "args");
    prepared.launch(&whole, stream);
  });
}

} // namespace moegen
