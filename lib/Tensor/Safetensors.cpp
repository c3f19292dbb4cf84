#include "Tensor/Safetensors.h"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <optional>

#include "Support/Errors.h"
#include "Support/Figures.h"
#include "Support/Json.h"
#include "Tensor/DType.h"

namespace moegen {
namespace {

constexpr std::int64_t kMostBytes = std::int64_t{16} << 30;
constexpr std::size_t kMostAxes = 8;
constexpr std::size_t kLargestHeader = std::size_t{16} << 20;
constexpr std::size_t kPrefix = sizeof(std::uint64_t);
// In the order of DType.
constexpr std::array<std::string_view, 11> kDTypes = {"F32",  "BF16",    "F16", "I32", "U32", "I64",
                                                      "BOOL", "F8_E4M3", "U8",  "I16", "U16"};

std::vector<std::int64_t> counts(const Json &entry, const char *field) {
  std::vector<std::int64_t> values;
  for (const Json &value : as_list(member(entry, field), field)) {
    values.push_back(as_integer(value, field));
    if (values.back() < 0)
      refuse(field, " must not be negative");
  }
  return values;
}

// A tensor without its bytes, and where they lie after the header.
struct Entry {
  std::string name;
  Tensor tensor;
  std::int64_t start;
  std::int64_t end;
};

Entry parse_entry(const std::string &name, const Json &entry) {
  const std::vector<std::int64_t> shape = counts(entry, "shape");
  const std::vector<std::int64_t> offsets = counts(entry, "data_offsets");
  const std::string dtype_name = as_string(entry.value("dtype", Json()), "dtype");
  const auto *found = std::ranges::find(kDTypes, dtype_name);
  if (found == kDTypes.end())
    refuse("dtype ", quote(dtype_name), " is not one of ", join(kDTypes, ", "));
  const auto dtype = static_cast<DType>(found - kDTypes.begin());

  if (shape.size() > kMostAxes)
    refuse("its ", shape.size(), " axes are more than the limit of ", kMostAxes);
  if (offsets.size() != 2 || offsets[0] > offsets[1])
    refuse("data_offsets must be a start and an end");
  double bytes = size_of(dtype); // cannot overflow unnoticed
  for (const std::int64_t extent : shape)
    bytes *= static_cast<double>(extent);
  if (bytes != static_cast<double>(offsets[1] - offsets[0]))
    refuse("shape [", join(shape, ", "), "] does not match its ", counted(offsets[1] - offsets[0], "byte"));
  return {name, {dtype, shape, {}}, offsets[0], offsets[1]};
}

// The bytes of a file or a pipe, from first to last. Memory goes only to those that are asked for, and are there.
class Source {
public:
  explicit Source(std::istream &stream) : stream_(stream) {
    if (const std::streamoff size = stream.rdbuf()->pubseekoff(0, std::ios::end, std::ios::in); size > 0)
      left_ = size;
    stream.rdbuf()->pubseekpos(0, std::ios::in);
  }

  // Skips `gap` bytes first. Gives nothing if the source ends too soon.
  std::optional<std::string> take(std::int64_t gap, std::int64_t count) {
    constexpr std::int64_t kStep = 1 << 20;
    std::string bytes;
    if (left_) {
      *left_ -= gap + count;
      if (*left_ < 0)
        return std::nullopt;
      stream_.seekg(gap, std::ios::cur);
      bytes.reserve(count);
    } else if (gap > 0) {
      stream_.ignore(gap);
    }
    for (std::int64_t done = 0; done < count && stream_; done += kStep) {
      bytes.resize(std::min(done + kStep, count));
      stream_.read(bytes.data() + done, std::ssize(bytes) - done);
    }
    return stream_ ? std::optional(std::move(bytes)) : std::nullopt;
  }

private:
  std::istream &stream_;
  std::optional<std::int64_t> left_; // not known of a pipe
};

Json take_header(Source &source) {
  std::uint64_t size = 0;
  if (const std::optional<std::string> prefix = source.take(0, kPrefix))
    std::memcpy(&size, prefix->data(), kPrefix);
  const std::string text = size <= kLargestHeader ? source.take(0, size).value_or("") : "";
  if (!text.starts_with('{'))
    refuse("not a safetensors file, or one that was cut short, or has a header past the limit of ",
           kLargestHeader >> 20, " MiB");
  return blaming("its header", [&] { return parse_json(text); });
}

// In the order of their bytes.
std::vector<Entry> wanted_entries(const Json &header, const std::function<bool(const std::string &)> &wanted) {
  std::vector<Entry> entries;
  std::int64_t total = 0;
  for (const auto &item : header.items()) {
    if (item.key() == "__metadata__" || !wanted(item.key()))
      continue;
    entries.push_back(blaming("tensor " + quote(item.key()), [&] { return parse_entry(item.key(), item.value()); }));
    total += entries.back().end - entries.back().start;
    if (total > kMostBytes)
      refuse("its tensors are larger than the limit of ", kMostBytes >> 30, " GiB");
  }
  std::ranges::sort(entries, {}, [](const Entry &entry) { return std::pair(entry.start, entry.end); });
  return entries;
}

Tensors take_tensors(std::istream &stream, const std::function<bool(const std::string &)> &wanted) {
  Source source(stream);
  Tensors tensors;
  std::int64_t at = 0;
  for (Entry &entry : wanted_entries(take_header(source), wanted)) {
    if (entry.start < at)
      refuse("tensor ", quote(entry.name), ": data_offsets overlap those of another tensor");
    std::optional<std::string> bytes = source.take(entry.start - at, entry.end - entry.start);
    if (!bytes)
      refuse("tensor ", quote(entry.name), ": data_offsets lie outside the file, which may have been cut short");
    entry.tensor.bytes = std::move(*bytes);
    tensors[entry.name] = std::move(entry.tensor);
    at = entry.end;
  }
  return tensors;
}

} // namespace

Tensors parse_safetensors(std::string_view bytes, const std::function<bool(const std::string &)> &wanted) {
  std::istringstream stream((std::string(bytes)));
  return take_tensors(stream, wanted);
}

Tensors read_safetensors(const std::filesystem::path &path, const std::function<bool(const std::string &)> &wanted) {
  std::ifstream stream(path, std::ios::binary);
  if (stream.peek(); !stream.is_open() || stream.bad())
    refuse("cannot read ", path.string(), ": ", std::generic_category().message(errno));
  return blaming(path.string(), [&] { return take_tensors(stream, wanted); });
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
