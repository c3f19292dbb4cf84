#include "Tensor/Safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>

#include "Spec/Names.h"
#include "Support/Errors.h"
#include "Support/Files.h"
#include "Support/Json.h"

namespace moegen {
namespace {

constexpr std::size_t kLargestFile = std::size_t{16} << 30;
constexpr std::size_t kLargestHeader = std::size_t{16} << 20;
constexpr std::size_t kPrefix = sizeof(std::uint64_t);
// In the order of DType.
constexpr std::array<std::string_view, 7> kDTypes = {"F32", "BF16", "F16", "I32", "U32", "I64", "BOOL"};

std::vector<std::int64_t> counts(const Json &entry, const char *field) {
  std::vector<std::int64_t> values;
  for (const Json &value : as_list(member(entry, field), field)) {
    values.push_back(as_integer(value, field));
    if (values.back() < 0)
      refuse(field, " must not be negative");
  }
  return values;
}

Tensor parse_tensor(const Json &entry, std::string_view body) {
  const std::vector<std::int64_t> shape = counts(entry, "shape");
  const std::vector<std::int64_t> offsets = counts(entry, "data_offsets");
  const std::string dtype_name = as_string(entry.value("dtype", Json()), "dtype");
  const auto *found = std::ranges::find(kDTypes, dtype_name);
  if (found == kDTypes.end())
    refuse("dtype ", quote(dtype_name), " is not one of ", join(kDTypes, ", "));
  const auto dtype = static_cast<DType>(found - kDTypes.begin());

  if (offsets.size() != 2 || offsets[0] > offsets[1] || offsets[1] > std::ssize(body))
    refuse("data_offsets lie outside the file, which may have been cut short");
  double bytes = size_of(dtype); // cannot overflow unnoticed
  for (const std::int64_t extent : shape)
    bytes *= static_cast<double>(extent);
  if (bytes != static_cast<double>(offsets[1] - offsets[0]))
    refuse("shape [", join(shape, ", "), "] does not match its ", offsets[1] - offsets[0], " bytes");
  return {dtype, shape, std::string(body.substr(offsets[0], offsets[1] - offsets[0]))};
}

} // namespace

Tensors parse_safetensors(std::string_view bytes, const std::function<bool(const std::string &)> &wanted) {
  std::uint64_t header_size = 0;
  if (bytes.size() > kPrefix)
    std::memcpy(&header_size, bytes.data(), kPrefix);
  if (header_size == 0 || header_size > std::min(bytes.size() - kPrefix, kLargestHeader) || bytes[kPrefix] != '{')
    refuse("not a safetensors file, or one that was cut short");

  const Json header = blaming("its header", [&] { return parse_json(bytes.substr(kPrefix, header_size)); });
  Tensors tensors;
  for (const auto &entry : header.items())
    if (entry.key() != "__metadata__" && wanted(entry.key()))
      tensors[entry.key()] = blaming("tensor " + quote(entry.key()),
                                     [&] { return parse_tensor(entry.value(), bytes.substr(kPrefix + header_size)); });
  return tensors;
}

Tensors read_safetensors(const std::filesystem::path &path, const std::function<bool(const std::string &)> &wanted) {
  const std::string bytes = read_file(path, kLargestFile);
  return blaming(path.string(), [&] { return parse_safetensors(bytes, wanted); });
}

std::string to_safetensors(const Tensors &tensors) {
  Json header = Json::object();
  std::string body;
  // Wider elements go first, which keeps every tensor aligned.
  for (const int width : {8, 4, 2, 1}) {
    for (const auto &[name, tensor] : tensors) {
      if (size_of(tensor.dtype) != width)
        continue;
      header[name] = {{"dtype", kDTypes[static_cast<std::size_t>(tensor.dtype)]},
                      {"shape", tensor.shape},
                      {"data_offsets", {body.size(), body.size() + tensor.bytes.size()}}};
      body += tensor.bytes;
    }
  }
  std::string text = header.dump();
  text.append((kPrefix - text.size() % kPrefix) % kPrefix, ' ');
  const std::uint64_t size = text.size();
  return std::string(reinterpret_cast<const char *>(&size), kPrefix) + text + body;
}

} // namespace moegen
