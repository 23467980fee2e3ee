#include "probe/sysfs_files.h"

#include <unistd.h>

#include <array>
#include <climits>

#include "base/file.h"
#include "base/text.h"

namespace gpudiag {
namespace {

constexpr size_t kMaxAttributeBytes = 64 << 10;

}  // namespace

std::string read_attribute(const std::string& path) {
  return std::string(trim(read_file(path, kMaxAttributeBytes).value_or("")));
}

std::string link_target(const std::string& path) {
  std::array<char, PATH_MAX> target{};
  const ssize_t length = readlink(path.c_str(), target.data(), target.size());
  return {target.data(), length > 0 ? static_cast<size_t>(length) : 0};
}

void copy_attributes(const std::string& path, std::initializer_list<std::string_view> names,
                     SysfsFolder& folder) {
  for (const std::string_view name : names) {
    std::string source = path + "/" + std::string(name);
    if (auto content = read_file(source, kMaxAttributeBytes)) {
      folder[std::string(name)] = {*std::move(content), std::move(source)};
    }
  }
}

}  // namespace gpudiag
