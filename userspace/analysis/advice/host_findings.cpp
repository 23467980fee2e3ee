#include "analysis/advice/findings.h"

#include <map>

#include "analysis/advice/verdict.h"
#include "analysis/host/sampled_places.h"
#include "analysis/quantile.h"
#include "base/text.h"
#include "base/units.h"

namespace gpudiag {
namespace {

// Tracing slows the host, so less than this of one function, or of a GPU-bound step, may not be there without
// it.
constexpr int64_t kLeastBeyondTracingPercent = 5;
// For time without a name, which is hard to act on.
constexpr int64_t kLeastLateWorkPercent = 10;
// Without a replay, only the idle time is known, and sampling widens it.
constexpr int64_t kLeastInSamplePercent = 20;
// Fewer are start-up, and no habit of the program.
constexpr double kFewestHabitualCalls = 4;
// What is left of launching when a graph replays it.
constexpr int64_t kGraphHostDivisor = 50;

// A function can be moved or dropped, though less surely than a loader. Code between launches cannot.
constexpr double kClaimOfFunction = 0.8;
constexpr double kClaimBetweenLaunches = 0.5;

constexpr std::string_view kNoWorkers = "a DataLoader without workers";
constexpr std::string_view kHasWorkers = "a DataLoader with workers";
constexpr std::string_view kOtherLoader = "another loader";
constexpr std::string_view kTorchReadsValue = "PyTorch reads a value";
constexpr std::string_view kTorchSendsValue = "PyTorch sends a value";
constexpr std::string_view kReadsValue = "other code reads a value";
constexpr std::string_view kOnlyWaits = "a wait without a copy";
constexpr std::string_view kFreesCache = "PyTorch frees memory";
constexpr std::string_view kPinsMemory = "pinned memory";
constexpr std::string_view kTracedPython = "Python's calls were traced";
constexpr std::string_view kHostSampled = "the host was sampled";
constexpr std::string_view kUntracedTorch = "PyTorch without its stacks";
constexpr std::string_view kUntracedOther = "other code without system calls";

std::string when_replay_wins(std::string_view change, int64_t percent = kLeastSavingPercent) {
  return fmt::format("{} wins {}% of a step{}.", change, percent,
                     percent < kLeastBeyondTracingPercent
                         ? fmt::format(", or {}% if the GPU bounds it", kLeastBeyondTracingPercent)
                         : "");
}

const FindingType kHostDataLoading{
    .id = "host.data-loading",
    .side = Culprit::kHost,
    .title = "The GPU waits for the next batch",
    .raised_when = when_replay_wins("having each batch ready"),
    .remedies = {
        {kNoWorkers,
         "Load in the background: DataLoader(num_workers=8, persistent_workers=True, pin_memory=True)"},
        {kHasWorkers, "Raise num_workers, up to the free CPU cores, and set persistent_workers=True"},
        {kOtherLoader, "Prepare the next batches in other threads or processes while this one is computed"},
        {"", "Make a sample cheaper: decode and resize once beforehand, or augment on the GPU"}}};

const FindingType kHostSync{
    .id = "host.sync",
    .side = Culprit::kHost,
    .title = "A wait for a result makes host and GPU take turns",
    .raised_when = when_replay_wins("leaving out the waits"),
    .remedies = {
        {kTorchReadsValue,
         "Keep the value on the GPU and read it every so many steps. Each .item(), .cpu(), print, if on a "
         "tensor or boolean index waits; torch.cuda.set_sync_debug_mode(\"warn\") finds them"},
        {kTorchSendsValue,
         "Make small tensors on the GPU, or once outside the loop, or send them from pinned memory with "
         "non_blocking=True"},
        {kReadsValue, "Keep the value on the GPU, or copy it asynchronously and use it a step later"},
        {kOnlyWaits,
         "Remove the wait, or wait once after many launches: a stream keeps its work in order by itself, and "
         "events can time it"}}};

const FindingType kHostAllocator{
    .id = "host.allocator",
    .side = Culprit::kHost,
    .title = "Memory is allocated or freed in every step",
    .raised_when = when_replay_wins("leaving out those calls"),
    .remedies = {{kFreesCache,
                  "Remove torch.cuda.empty_cache() from the loop. If there is none, unset "
                  "PYTORCH_NO_CUDA_MEMORY_CACHING, or else memory is nearly full: use smaller batches"},
                 {kInPyTorch,
                  "If sizes vary between steps, pad them to a few sizes, or set "
                  "PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True"},
                 {kPinsMemory, "Pin host buffers once and reuse them"},
                 {kInCuPy, "Leave CuPy's memory pool on, and do not call free_all_blocks() in the loop"},
                 {kInJax, "Leave XLA_PYTHON_CLIENT_ALLOCATOR unset, so that JAX keeps its memory"},
                 {kInOwnCode,
                  "Allocate once before the loop and reuse the buffers, or use a pool: cudaMallocAsync or "
                  "hipMallocAsync"}}};

const FindingType kHostPython{
    .id = "host.python",
    .side = Culprit::kHost,
    .title = "One Python function keeps the launching thread busy",
    .raised_when = when_replay_wins("leaving out its own work", kLeastBeyondTracingPercent),
    .remedies = {{"", "Cache its result, vectorise it, or move it to a loader's worker or another process"},
                 {kTracedPython, "Tracing Python's calls slows them, so time it without the profiler too"}}};

const FindingType kHostNative{
    .id = "host.native",
    .side = Culprit::kHost,
    .title = "One operator or call keeps the launching thread busy",
    .raised_when = when_replay_wins("leaving out its work on the CPU", kLeastBeyondTracingPercent),
    .remedies = {{"", "Do that work on the GPU, once before the loop, or in another thread"}}};

const FindingType kHostGc{
    .id = "host.gc",
    .side = Culprit::kHost,
    .title = "The launching thread stops to collect Python's garbage",
    .raised_when = when_replay_wins("leaving out the collections"),
    .remedies = {{"",
                  "Remove gc.collect() from the loop. If Python starts them itself, call gc.freeze() after "
                  "start-up, or gc.disable() and collect every few hundred steps"}}};

const FindingType kHostGil{
    .id = "host.gil",
    .side = Culprit::kHost,
    .title = "The launching thread waits for Python's global lock",
    .raised_when = when_replay_wins("leaving out those waits"),
    .remedies = {
        {"", "Move the other threads' Python work, such as preprocessing or logging, to processes"}}};

const FindingType kHostBlocked{
    .id = "host.blocked",
    .side = Culprit::kHost,
    .title = "The launching thread sleeps on a lock, file or socket",
    .raised_when = when_replay_wins("leaving out that sleep", kLeastBeyondTracingPercent),
    .remedies = {{"",
                  "Read ahead or write behind in another thread, or do it less often. For a lock or queue, "
                  "speed up the thread that it waits for"}}};

const FindingType kHostLaunchOverhead{
    .id = "host.launch-overhead",
    .side = Culprit::kHost,
    .title = "The GPU finishes kernels faster than the CPU can launch them",
    .raised_when =
        when_replay_wins(fmt::format("replaying runs of {} or more launches as graphs", kShortestKernelRun)),
    .remedies = {
        {kInPyTorch,
         "Replay the step as a graph: torch.compile(mode=\"reduce-overhead\") or torch.cuda.graph"},
        {kInJax, "Put the whole step under one jax.jit"},
        {kInCuPy, "Fuse operations with cupy.fuse, or capture the step as a graph with Stream.begin_capture"},
        {kInOwnCode, "Replay repeated sequences as a CUDA or HIP graph, or fuse small kernels"},
        {"", "Give each launch more to do, with larger batches"}}};

const FindingType kHostLateWork{
    .id = "host.late-work",
    .side = Culprit::kHost,
    .title = "The GPU runs out of work while the CPU is in code that the trace does not name",
    .raised_when = when_replay_wins("leaving out that time", kLeastLateWorkPercent),
    .remedies = {{kUntracedTorch,
                  "To name it, use gpudiag record, which samples the host, or trace a few steps with "
                  "torch.profiler.profile(with_stack=True)"},
                 {kUntracedOther,
                  "To name it, use gpudiag record, which samples the host, or put NVTX or ROCTx ranges "
                  "around the parts "
                  "of the loop"},
                 {kHostSampled, "To narrow it down, put NVTX ranges around the parts of the loop"},
                 {"", "Do that work in another thread while the GPU computes"}}};

struct DoingTotals {
  double count = 0;
  double time_ns = 0;
  const HostPiece* longest = nullptr;
};

class HostAdviser {
 public:
  explicit HostAdviser(Candidates& candidates) : all_(candidates), capture_(candidates.capture) {
    for (const Block& block : all_.model.blocks) {
      for (const HostPiece& piece : block.host) {
        DoingTotals& totals = totals_[piece.doing];
        totals.count += block.weight;
        totals.time_ns += block.weight * static_cast<double>(piece.time.length_ns());
        if (totals.longest == nullptr || piece.time.length_ns() > totals.longest->time.length_ns())
          totals.longest = &piece;
      }
    }
  }

  void propose_all() {
    propose_loader();
    propose_allocator();
    propose_whole_kind(kHostGc, DoingKind::kCollectingGarbage);
    propose_gil();
    propose_each(kHostBlocked, DoingKind::kBlocked, 1, "The launching thread sleeps in {}.");
    propose_each(kHostPython, DoingKind::kPython, kClaimOfFunction,
                 "{} keeps the launching thread busy in Python.");
    propose_each(kHostNative, DoingKind::kNative, kClaimOfFunction,
                 "{} keeps the launching thread busy on the CPU.");
    propose_sync();
    propose_graphs();
    propose_late_work();
  }

 private:
  using Entry = std::pair<Doing, DoingTotals>;

  // The most time first.
  std::vector<Entry> entries_of(DoingKind kind) const {
    std::vector<Entry> entries;
    std::ranges::copy_if(totals_, std::back_inserter(entries),
                         [&](const auto& entry) { return entry.first.kind == kind; });
    std::ranges::stable_sort(entries, std::greater(),
                             [](const Entry& entry) { return entry.second.time_ns; });
    return entries;
  }

  static DoingTotals sum_of(std::span<const Entry> entries) {
    DoingTotals sum;
    for (const auto& [doing, totals] : entries)
      sum = {sum.count + totals.count, sum.time_ns + totals.time_ns};
    return sum;
  }

  std::string label(const Entry& entry) const { return doing_label(capture_, entry.first); }
  std::string time_a_step(double time_ns) const {
    return all_.time_a_step(
        static_cast<int64_t>(std::min(time_ns, static_cast<double>(all_.steady.wall.span_ns))));
  }

  Candidate& propose(const FindingType& type, DoingKind kind, std::set<std::string_view> circumstances = {}) {
    Candidate& candidate = all_.propose(type, std::move(circumstances));
    if (all_.steady.bound() == Bound::kGpu) candidate.least_percent = kLeastBeyondTracingPercent;
    candidate.fix.on_host = [kind](const HostPiece& piece, HostCost& cost) {
      if (piece.doing.kind == kind) cost = {0, cost.waits && !piece.waits};
    };
    if (const std::optional<SlowSteps>& slow = all_.steady.slow;
        slow && slow->doing && slow->doing->kind == kind)
      candidate.finding.example = Stretch{slow->example.start_ns, slow->example.end_ns};
    return candidate;
  }

  void add_time_evidence(Finding& finding, std::span<const Entry> entries) const {
    int64_t idle_ns = 0;
    for (const IdleRow& row : all_.steady.idle)
      idle_ns += std::ranges::count(entries, row.doing, &Entry::first) > 0 ? row.idle_ns : 0;
    add_evidence(
        finding,
        fmt::format("It takes {}, and the GPU is idle for {} of that.", time_a_step(sum_of(entries).time_ns),
                    format_percent(std::min(static_cast<double>(idle_ns), sum_of(entries).time_ns),
                                   sum_of(entries).time_ns)));
  }

  // "cudaFree, 6 calls a step for 12 ms a step"
  void add_call_evidence(Finding& finding, std::span<const Entry> entries) const {
    constexpr size_t kListed = 3;
    for (const Entry& entry : entries.first(std::min(entries.size(), kListed))) {
      if (entry.second.time_ns < entries.front().second.time_ns / 20) break;
      add_evidence(
          finding,
          fmt::format("{}{}: {}, taking {}.", label(entry), copy_clause(*entry.second.longest),
                      all_.count_a_step(entry.second.count, "call"), time_a_step(entry.second.time_ns)));
    }
  }

  std::string copy_clause(const HostPiece& piece) const {
    if (piece.work == nullptr || capture_.copies[piece.work->record].bytes == 0) return "";
    const Copy& copy = capture_.copies[piece.work->record];
    return fmt::format(", for {} of {}",
                       copy.direction == CopyDirection::kHostToDevice ? "an upload" : "a download",
                       format_bytes(copy.bytes));
  }

  // What the samples show under the doing of `entry`, or in other threads meanwhile.
  SampledPlaces places_of(const Entry& entry, SampledPlaces::Of whom = SampledPlaces::Of::kDoing) const {
    SampledPlaces places(capture_, all_.model.spans, all_.steady.process, entry.first.name, whom);
    if (!all_.model.spans.has_samples()) return places;
    for (const Block& block : all_.model.blocks) {
      for (const HostPiece& piece : block.host) {
        if (piece.doing == entry.first) places.add(piece.time);
      }
    }
    return places;
  }

  static void add_place_evidence(Finding& finding, const SampledPlaces& places, std::string_view lead) {
    if (const std::string text = places.describe(); !text.empty())
      add_evidence(finding, fmt::format("{} {}.", lead, text));
  }

  Finding* propose_whole_kind(const FindingType& type, DoingKind kind,
                              std::set<std::string_view> circumstances = {}) {
    const std::vector<Entry> entries = entries_of(kind);
    if (entries.empty()) return nullptr;
    Finding& finding = propose(type, kind, std::move(circumstances)).finding;
    finding.summary = fmt::format("{}: {}.", type.title, label(entries.front()));
    add_time_evidence(finding, entries);
    return &finding;
  }

  void propose_gil() {
    Finding* finding = propose_whole_kind(kHostGil, DoingKind::kAwaitingGil);
    if (finding == nullptr) return;
    const SampledPlaces others =
        places_of(entries_of(DoingKind::kAwaitingGil).front(), SampledPlaces::Of::kOthers);
    if (const std::string holder = others.main_function(); !holder.empty())
      finding->summary += fmt::format(" It is mostly held by {}.", holder);
    add_place_evidence(*finding, others, "Of the samples of the threads that run meanwhile,");
  }

  void propose_loader() {
    const std::vector<Entry> entries = entries_of(DoingKind::kLoadingData);
    if (entries.empty()) return;
    const std::string& name = capture_.strings[entries.front().first.name];
    // Samples know PyTorch's loader only by its frames, and those have no class before Python 3.11.
    const SampledPlaces places = places_of(entries.front());
    const bool alone =
        contains(name, "SingleProcess") || places.has_frame({"SingleProcessData", "_utils/fetch.py("});
    const bool workers =
        contains(name, "MultiProcessing") || places.has_frame({"MultiProcessingData", "_try_get_data"});
    Finding* finding = propose_whole_kind(kHostDataLoading, DoingKind::kLoadingData,
                                          {alone     ? kNoWorkers
                                           : workers ? kHasWorkers
                                                     : kOtherLoader});
    if (const std::string function = places.main_function(); !function.empty())
      finding->summary += fmt::format(" Most of that is in {}.", function);
    add_place_evidence(*finding, places, "Of its samples,");
  }

  void propose_allocator() {
    const std::vector<Entry> entries = entries_of(DoingKind::kAllocating);
    if (sum_of(entries).count <
        std::min(kFewestHabitualCalls,
                 2 * static_cast<double>(all_.steady.count > 0 ? all_.steady.count : 2)))
      return;
    std::set<std::string_view> circumstances;
    for (const auto& [doing, totals] : entries) {
      const std::string& name = capture_.strings[doing.name];
      if (contains(name, "Host")) circumstances.insert(kPinsMemory);
      if (contains_any(name, {"Free", "Unmap"}) && !contains(name, "Host") &&
          all_.software.contains(kInPyTorch))
        circumstances.insert(kFreesCache);
    }
    Finding& finding = propose(kHostAllocator, DoingKind::kAllocating, circumstances).finding;
    finding.summary =
        fmt::format("Memory is allocated or freed {}: {}.",
                    all_.steady.count > 0 ? "inside the steps" : "between launches", label(entries.front()));
    add_call_evidence(finding, entries);
  }

  void propose_each(const FindingType& type, DoingKind kind, double claim,
                    fmt::format_string<std::string> summary) {
    constexpr size_t kTried = 3;
    const std::vector<Entry> entries = entries_of(kind);
    for (const Entry& entry : std::span(entries).first(std::min(entries.size(), kTried))) {
      if (!is_worth(all_.steady, static_cast<int64_t>(entry.second.time_ns))) break;
      Candidate& candidate =
          propose(type, kind, {all_.model.spans.has_samples() ? kHostSampled : kTracedPython});
      candidate.claim = entry.first.between_launches ? kClaimBetweenLaunches : claim;
      candidate.least_percent = kLeastBeyondTracingPercent;
      candidate.fix.on_host = [doing = entry.first](const HostPiece& piece, HostCost& cost) {
        if (piece.doing == doing) cost = {0, cost.waits && !piece.waits};
      };
      candidate.fix.on_work = [doing = entry.first](const Work&, const HostPiece* launch, WorkCost& cost) {
        if (launch != nullptr && launch->doing == doing) cost = {};
      };
      candidate.finding.summary = fmt::format(summary, label(entry));
      add_time_evidence(candidate.finding, {&entry, 1});
      if (kind != DoingKind::kBlocked)
        add_place_evidence(candidate.finding, places_of(entry), "Of its samples,");
    }
  }

  void propose_sync() {
    const std::vector<Entry> entries = entries_of(DoingKind::kSynchronising);
    if (entries.empty() || (all_.steady.count == 0 && sum_of(entries).count < kFewestHabitualCalls)) return;
    const Work* copy = entries.front().second.longest->work;
    const bool sends =
        copy != nullptr && capture_.copies[copy->record].direction == CopyDirection::kHostToDevice;
    const bool torch = all_.software.contains(kInPyTorch);
    Candidate& candidate = propose(kHostSync, DoingKind::kSynchronising,
                                   {copy == nullptr ? kOnlyWaits
                                    : !torch        ? kReadsValue
                                    : sends         ? kTorchSendsValue
                                                    : kTorchReadsValue});
    candidate.claim = 0.6;
    candidate.hides_launch_delays = true;
    // A wait that lasts longer than this beyond the GPU's work was for something that the capture lacks.
    constexpr int64_t kLongestWakeNs = 300 * kMicrosecond;
    candidate.fix.on_host = [](const HostPiece& piece, HostCost& cost) {
      if (piece.doing.kind == DoingKind::kSynchronising)
        cost = {cost.length_ns > kLongestWakeNs ? cost.length_ns : 0, false};
    };
    candidate.finding.summary =
        fmt::format("Host and GPU take turns, because the host waits in {}.", label(entries.front()));
    add_call_evidence(candidate.finding, entries);
    const auto hidden = std::ranges::find_if(
        all_.steady.idle, [](const IdleRow& row) { return row.doing.kind != DoingKind::kSynchronising; });
    if (hidden != all_.steady.idle.end() && is_worth(all_.steady, hidden->idle_ns))
      add_evidence(candidate.finding,
                   fmt::format("The GPU then idles for {} while the CPU is {}.",
                               all_.time_a_step(hidden->idle_ns), describe(capture_, hidden->doing)));
  }

  void propose_graphs() {
    const Steady& steady = all_.steady;
    Candidate& candidate = propose(kHostLaunchOverhead, DoingKind::kLaunchingRun);
    candidate.claim = 0.55;
    candidate.hides_launch_delays = true;
    candidate.rough_ns = steady.wall.idle_causes[Cause::kBaseline];
    candidate.fix = {[](const HostPiece& piece, HostCost& cost) {
                       if (piece.doing.kind == DoingKind::kLaunchingRun) cost.length_ns /= kGraphHostDivisor;
                     },
                     [](const Work&, const HostPiece* launch, WorkCost& cost) {
                       if (launch != nullptr && launch->doing.kind == DoingKind::kLaunchingRun)
                         cost.gap_ns = std::min(cost.gap_ns, kGraphGapNs);
                     }};
    std::vector<int64_t> lengths;
    double launches = 0;
    for (const Block& block : all_.model.blocks) {
      for (const Work* work : block.work) {
        if (work->in_graph) continue;
        lengths.push_back(work->length_ns());
        launches += block.weight;
      }
    }
    if (lengths.empty()) {
      candidate.least_percent = kLeastInSamplePercent;
      return add_evidence(
          candidate.finding,
          fmt::format("For {} of the time the GPU was idle while an undelayed launch was on its way.",
                      share_of(candidate.rough_ns, steady.wall.span_ns)));
    }
    const double host_ns = sum_of(entries_of(DoingKind::kLaunchingRun)).time_ns +
                           sum_of(entries_of(DoingKind::kDispatching)).time_ns;
    add_evidence(
        candidate.finding,
        fmt::format("The host makes {} and needs {} for each on average. Half of them run for {} or less.",
                    all_.count_a_step(launches, "launch", "launches"),
                    format_duration(static_cast<int64_t>(host_ns / launches)),
                    format_duration(median(lengths))));
  }

  void propose_late_work() {
    const bool torch = all_.software.contains(kInPyTorch);
    const bool has_stacks =
        std::ranges::count(capture_.host_spans, HostSpanKind::kPython, &HostSpan::kind) > 0;
    Candidate& candidate = propose(kHostLateWork, DoingKind::kUnnamed,
                                   {all_.model.spans.has_samples() ? kHostSampled
                                    : torch && !has_stacks         ? kUntracedTorch
                                                                   : kUntracedOther});
    candidate.claim = 0.45;
    candidate.least_percent = all_.model.can_replay() ? kLeastLateWorkPercent : kLeastInSamplePercent;
    candidate.rough_ns = all_.steady.wall.elsewhere_ns;
    const std::vector<Entry> entries = entries_of(DoingKind::kUnnamed);
    if (entries.empty()) {
      add_evidence(candidate.finding,
                   fmt::format("For {} of the time the GPU was idle and the next call had not been made.",
                               share_of(candidate.rough_ns, all_.steady.wall.span_ns)));
      if (all_.model.can_replay()) return;
      const std::string samples =
          summarise_samples(capture_, all_.model.spans, all_.steady.process, all_.report.filter);
      if (!samples.empty()) add_evidence(candidate.finding, samples);
      return;
    }
    add_time_evidence(candidate.finding, entries);
    const auto& [doing, totals] = entries.front();
    if (doing.name != 0 && totals.time_ns > sum_of(entries).time_ns / 2)
      candidate.finding.summary =
          fmt::format("The GPU runs out of work while the CPU is{}.", in_range(capture_, doing.name));
    if (doing.name != 0)
      add_evidence(candidate.finding,
                   fmt::format("{} of it is{}.", format_percent(totals.time_ns, sum_of(entries).time_ns),
                               in_range(capture_, doing.name)));
    add_evidence(candidate.finding, fmt::format("The longest such stretch is {}, at {}.",
                                                format_duration(totals.longest->time.length_ns()),
                                                format_duration(totals.longest->time.start_ns)));
  }

  Candidates& all_;
  const Capture& capture_;
  std::map<Doing, DoingTotals> totals_;
};

}  // namespace

void propose_host_advice(Candidates& candidates) { HostAdviser(candidates).propose_all(); }

std::vector<const FindingType*> host_finding_types() {
  return {&kHostDataLoading, &kHostSync, &kHostAllocator, &kHostPython,         &kHostNative,
          &kHostGc,          &kHostGil,  &kHostBlocked,   &kHostLaunchOverhead, &kHostLateWork};
}

}  // namespace gpudiag
