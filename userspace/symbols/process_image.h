#pragma once

#include <sys/types.h>

#include <map>
#include <memory>
#include <vector>

#include "model/thread_snapshot.h"

struct Dwfl;

namespace gpudiag {

// The program and libraries that a running process has loaded. It never stops the process.
class ProcessImage {
 public:
  struct Location {
    std::string path;      // Empty if no file is loaded there.
    uint64_t address = 0;  // As in the file.
  };

  explicit ProcessImage(pid_t pid);
  ProcessImage(const ProcessImage&) = delete;

  // Takes in what was loaded since.
  void refresh();

  // The addresses of the symbols whose names contain `part`, in the program and in libraries that start with
  // `library`.
  std::map<std::string, uint64_t> symbols(std::string_view library, std::string_view part) const;
  Location locate(uint64_t address) const;
  // Where these instructions are, in a library whose name starts with `library`.
  std::optional<uint64_t> find_code(std::string_view library, std::string_view code) const;

  // An address within each call, the innermost first, as far as the snapshot reaches. Only for x86-64.
  std::vector<uint64_t> unwind(const ThreadSnapshot& snapshot);

 private:
  std::vector<uint64_t> walk(const ThreadSnapshot& snapshot, std::optional<uint64_t> frame_pointer);
  bool is_outermost(uint64_t address) const;
  bool may_call(uint64_t return_address, uint64_t callee) const;
  std::string_view code_at(uint64_t address, size_t size) const;

  const pid_t pid_;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_;
  bool attached_ = false;
  // What libdw's callbacks read.
  const ThreadSnapshot* snapshot_ = nullptr;
  std::optional<uint64_t> frame_pointer_;
};

}  // namespace gpudiag
