// SPDX-License-Identifier: MIT
// How the library in audit/, which stands between a program and the CUDA driver, lets the library in inject/
// see the calls. The dynamic linker keeps the two apart, so they share only this.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>
#include <tuple>

namespace gpudiag::wire {

// Asked for this name, cuGetProcAddress gives the address of the DriverHook.
constexpr const char* kDriverHookName = "gpudiagDriverHook";

using Word = uintptr_t;

// Every hooked function takes at most 11 integers or pointers, so one signature can pass on any of them.
using DriverFunction = int (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word);
using Words = std::array<Word, 11>;

struct HookedCall {
  std::string_view name;  // Without "Async" and any version.
  bool asynchronous;
  bool per_thread;  // The null stream is the thread's own.
  DriverFunction target;
  const Words& words;

  int forward() const { return std::apply(target, words); }
};

struct DriverHook {
  // While this is set, it makes each call that issues, orders or waits for work, or allocates.
  std::atomic<int (*)(const HookedCall&)> observer;
  // Before any call that may destroy a context.
  std::atomic<void (*)()> before_teardown;
  // Calls that launch a kernel or replay a graph. None count while any stream is being captured into a graph.
  alignas(64) std::atomic<int64_t> launches;
  // Calls that can wait for the GPU: those that synchronise, and copies.
  std::atomic<int64_t> waits_begun;
  std::atomic<int64_t> waits_ended;
};

}  // namespace gpudiag::wire
