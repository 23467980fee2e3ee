// SPDX-License-Identifier: MIT
#pragma once

#include <atomic>
#include <mutex>
#include <vector>

#include "inject/cuda_libraries.h"
#include "inject/spool_writer.h"

namespace gpudiag::inject {

// Records events, stream waits, synchronisation and loops of polling from CUPTI's callbacks for just those
// driver calls. CUPTI's own activity kinds for them slow down every CUDA call, which doubles what tracing
// costs PyTorch. Thread-safe.
class OrderingCalls {
 public:
  OrderingCalls(const Cupti& cupti, SpoolWriter& spool);

  void enable(CUpti_SubscriberHandle subscriber) const;
  void on_driver_call(CUpti_CallbackId id, const CUpti_CallbackData& call);
  void flush();
  // Later calls are ignored.
  void stop() { stopped_ = true; }

 private:
  struct Signature;

  const Cupti& cupti_;
  SpoolWriter& spool_;
  std::vector<const Signature*> signatures_;  // By callback id; null for other calls.
  std::vector<bool> per_thread_;
  std::atomic<bool> stopped_ = false;
  std::mutex mutex_;
  wire::Records records_;
};

}  // namespace gpudiag::inject
