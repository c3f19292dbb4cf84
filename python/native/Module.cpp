// moegen._native. Specs and configs cross as JSON. _native.pyi lists what is here.
#include <nanobind/nanobind.h>
#include <nanobind/stl/function.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "Kernel.h"
#include "Runtime/Emit.h"
#include "Runtime/SamplingState.h"
#include "Spec/ModelConfig.h"
#include "Spec/SpecJson.h"
#include "Support/Errors.h"
#include "Support/Interface.h"

namespace moegen::python {
namespace {

void translate(const std::exception_ptr &thrown, void * /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error &error) {
    const nb::object type =
        nb::module_::import_("moegen._errors").attr(error.kind() == ErrorKind::InvalidInput ? "InputError" : "Error");
    PyErr_Format(type.ptr(), "%s", error.what());
  }
}

nb::tuple to_python(const Extent &extent) { return nb::make_tuple(extent.factor, extent.name); }

nb::list outputs_of(const Kernel &kernel) {
  nb::list outputs;
  for (const Argument &output : kernel.signature().outputs)
    outputs.append(nb::make_tuple(output.name, Torch::instance().dtype(output.dtype),
                                  output.inner ? nb::make_tuple(to_python(output.outer), to_python(*output.inner))
                                               : nb::make_tuple(to_python(output.outer))));
  return outputs;
}

nb::dict keywords_of(const Kernel &kernel) {
  nb::dict roles;
  for (const Argument &keyword : kernel.signature().keywords) {
    const char *role = keyword.is_written() ? "written" : "read";
    if (keyword.role == Role::Scalar)
      role = keyword.dtype == DType::F32 ? "float" : "int";
    roles[nb::cast(keyword.name)] = role;
  }
  return roles;
}

void bind_kernel(nb::module_ &module) {
  nb::class_<Kernel>(module, "Kernel")
      .def(
          "__init__",
          [](Kernel *self, std::string_view fields, std::optional<std::string> schedule) {
            new (self) Kernel(spec_from_json(parse_json(fields)), {std::move(schedule)});
          },
          nb::arg(), nb::arg().none())
      .def("spec", [](const Kernel &self) { return spec_to_json(self.signature().spec).dump(); })
      .def("resolved", [](const Kernel &self) { return resolved_json(self.signature().spec).dump(); })
      .def("outputs", outputs_of)
      .def("keywords", keywords_of)
      .def("keywords_of_kind", [](const Kernel &self) { return self.signature().keywords_of_kind; })
      .def("gate_rows", [](const Kernel &self) { return gate_of(self.signature().spec) ? kMostGateRows : 0; })
      .def("sorted_experts",
           [](const Kernel &self) { return sort_of(self.signature().spec).value_or(SortSpec()).experts; })
      .def("sorted_columns",
           [](const Kernel &self) { return sort_of(self.signature().spec).value_or(SortSpec()).top_k; })
      .def("prepare", [](Kernel &self, int device) { self.plan(device); })
      .def("launch", &Kernel::launch, nb::arg(), nb::arg().none())
      .def("reference", &Kernel::reference)
      .def("launch_if_plain", &Kernel::launch_if_plain, nb::arg(), nb::arg().none())
      .def(
          "tune",
          [](Kernel &self, int device, std::vector<std::int64_t> rows, std::optional<double> budget_seconds,
             std::optional<std::function<void(const std::string &)>> progress) {
            self.tune(device, {std::move(rows), budget_seconds, std::move(progress).value_or(nullptr)});
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def(
          "emit",
          [](const Kernel &self, std::string stage, std::int64_t rows, std::optional<std::string> arch,
             std::optional<std::string> name, bool launcher) {
            const std::string text =
                emit(self.signature().spec, {std::move(stage), std::move(arch), as_rows(rows, "rows"),
                                             self.options().schedule, std::move(name), launcher});
            return nb::bytes(text.data(), text.size());
          },
          nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg());
}

std::string chosen_text(const AnySpec &spec) { return chosen_fields(spec).dump(); }

void bind_specs(nb::module_ &module) {
  module.def("shortest_spec", [](std::string_view fields) { return chosen_text(spec_from_json(parse_json(fields))); });
  module.def("blank_spec", [](std::string_view kind) { return spec_to_json(blank_spec({{"kernel", kind}})).dump(); });
  nb::class_<ModelRouters>(module, "Model")
      .def_static("named", routers_of_model)
      .def_static("of_file",
                  [](const std::string &path, std::string_view like) { return routers_of_config_file(path, like); })
      .def_static("of_json", [](std::string_view config,
                                std::string_view like) { return routers_of_config(parse_json(config), like); })
      .def(
          "of_layer",
          [](const ModelRouters &self, std::optional<int> layer, bool image_rows) {
            const RouterSpec &spec = self.of_layer(layer).spec;
            return chosen_text(image_rows ? self.for_image_rows(spec) : spec);
          },
          nb::arg().none(), nb::arg())
      .def("check_settled",
           [](const ModelRouters &self, std::string_view fields) { self.check_settled(parse_json(fields)); })
      .def("routers", [](const ModelRouters &self) {
        nb::list routers;
        for (const LayerRouter &router : self.routers)
          routers.append(nb::make_tuple(router.layers, spec_to_json(router.spec).dump()));
        return routers;
      });
}

void bind_distributions(nb::module_ &module) {
  module.def("check_sampling_sizes", check_sampling_sizes);
  module.def("layer_seed", layer_seed);
  module.def("normalized",
             [](const std::vector<double> &weights, int experts) { return normalized(weights, experts); });
  module.def("read_distributions", [](std::string_view source, int experts, int layers) {
    nb::list all;
    for (const LayerDistribution &layer : read_distributions(source, experts, layers))
      all.append(nb::make_tuple(static_cast<int>(layer.mode), layer.probabilities));
    return all;
  });
}

} // namespace
} // namespace moegen::python

NB_MODULE(_native, module) {
  using namespace moegen::python;
  moegen::set_interface_in_use(moegen::Interface::Python);
  // Kernels are kept for the life of the process, on purpose.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate);
  module.attr("version") = MOEGEN_VERSION;
  module.def("allow_cpu", Kernel::allow_cpu);
  module.def("cpu_allowed", Kernel::cpu_allowed);
  bind_kernel(module);
  bind_specs(module);
  bind_distributions(module);
}
