#include "analysis/steps/repeats.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "analysis/steps/symbol_counts.h"

namespace gpudiag {
namespace {

constexpr int kMostRounds = 3;
// Of the whole sequence.
constexpr double kLeastCover = 0.05;
// A shorter period is taken if it covers this much of what the best does, and has this share of its symbols.
// A step that is logged now and then passes. A layer does not, as it lacks the rest of the model.
constexpr double kFinerCover = 0.6;
constexpr double kFinerSymbols = 0.8;
// From this length on, stretches are alike if their lengths and ends are: other shapes bring other kernels.
constexpr uint32_t kLongStretch = 20;

// A symbol, or a pair of them, whose occurrences cut the sequence into stretches.
struct Anchor {
  std::span<const uint32_t> positions;
  Repeat typical;
  size_t alike = 0;
  double cover = 0;
};

class RepeatFinder {
 public:
  explicit RepeatFinder(std::span<const Token> tokens) : tokens_(tokens), sums_(tokens.size() + 1) {
    std::unordered_map<uint64_t, uint32_t> pairs;
    for (const Token& token : tokens) symbols_ = std::max(symbols_, token.symbol + 1);
    occurrences_.resize(symbols_);
    for (uint32_t i = 0; i < tokens.size(); ++i) {
      const Token& token = tokens[i];
      sums_[i + 1] = {sums_[i].weight + token.weight, sums_[i].hash + scrambled(token.symbol),
                      sums_[i].kernels + token.kernels};
      occurrences_[token.symbol].push_back(i);
      if (i == 0 || tokens[i - 1].symbol == token.symbol) continue;
      const auto [pair, added] =
          pairs.try_emplace(uint64_t{tokens[i - 1].symbol} << 32 | token.symbol, occurrences_.size());
      if (added) occurrences_.emplace_back();
      occurrences_[pair->second].push_back(i);
    }
  }

  std::vector<Repeat> find() && {
    for (int round = 0; round < kMostRounds; ++round) {
      const std::optional<Anchor> anchor = choose_anchor();
      if (!anchor) break;
      const auto earlier = std::ssize(found_);
      take(*anchor);
      std::ranges::inplace_merge(found_, found_.begin() + earlier, {}, &Repeat::first);
      uint32_t taken = 0;
      auto repeat = found_.begin();
      double left = 0;
      for (uint32_t i = 0; i < tokens_.size(); ++i) {
        while (repeat != found_.end() && repeat->end <= i) ++repeat;
        const bool inside = repeat != found_.end() && repeat->first <= i;
        sums_[i + 1].taken = taken += inside ? 1 : 0;
        left += inside ? 0 : tokens_[i].weight;
      }
      if (left < kLeastCover) break;
    }
    return std::move(found_);
  }

 private:
  // Of the tokens before a position. The hash does not depend on their order.
  struct Sums {
    double weight = 0;
    uint64_t hash = 0;
    uint32_t kernels = 0;
    uint32_t taken = 0;
  };

  static uint64_t scrambled(uint64_t symbol) {
    const uint64_t mixed = (symbol + 1) * 0x9e3779b97f4a7c15;
    return (mixed ^ mixed >> 29) * 0xbf58476d1ce4e5b9;
  }
  auto sum(Repeat stretch, auto member) const {
    return sums_[stretch.end].*member - sums_[stretch.first].*member;
  }
  bool is_free(Repeat stretch) const { return sum(stretch, &Sums::taken) == 0; }

  bool alike(Repeat a, Repeat b) const {
    const auto [shorter, longer] = std::minmax({a.end - a.first, b.end - b.first});
    if (sum(a, &Sums::hash) == sum(b, &Sums::hash)) return true;
    if (shorter < kLongStretch || longer - shorter > shorter / 10) return false;
    uint32_t same = 0;
    for (uint32_t i = 0; i < kLongStretch / 2; ++i) {
      same += tokens_[a.first + i].symbol == tokens_[b.first + i].symbol ? 1 : 0;
      same += tokens_[a.end - 1 - i].symbol == tokens_[b.end - 1 - i].symbol ? 1 : 0;
    }
    return same > kLongStretch / 2;
  }

  // A step that also saves or logs is still a step.
  bool akin(Repeat a, Repeat b) const {
    const auto [fewer, more] = std::minmax({sum(a, &Sums::kernels), sum(b, &Sums::kernels)});
    return alike(a, b) || (fewer > 0 && more - fewer <= fewer / 2);
  }

  std::optional<Anchor> judge(std::span<const uint32_t> positions) const {
    std::vector<Repeat> samples;
    constexpr size_t kSamples = 24;
    for (size_t i = 0, stretches = positions.size() - 1, count = std::min(stretches, kSamples); i < count;
         ++i) {
      // Uneven strides, so that they do not fall in step with the program.
      const size_t at = i * stretches / count + scrambled(i) % (stretches / count);
      if (const Repeat stretch{positions[at], positions[at + 1]}; is_free(stretch))
        samples.push_back(stretch);
    }
    if (samples.empty()) return std::nullopt;
    Anchor anchor{positions};
    std::ptrdiff_t most = 0;
    for (const Repeat sample : samples) {
      const auto votes = std::ranges::count_if(samples, [&](Repeat other) { return alike(sample, other); });
      if (votes >= most) std::tie(most, anchor.typical) = std::pair(votes, sample);
    }
    size_t stretches = 0;
    for (size_t i = 1; i < positions.size(); ++i) {
      const Repeat stretch{positions[i - 1], positions[i]};
      if (!is_free(stretch)) continue;
      ++stretches;
      if (!alike(stretch, anchor.typical)) continue;
      ++anchor.alike;
      anchor.cover += sum(stretch, &Sums::weight);
    }
    const size_t fewest = sum(anchor.typical, &Sums::kernels) >= kLongStretch ? 2 : 3;
    if (anchor.alike < fewest || 2 * anchor.alike <= stretches) return std::nullopt;
    // The first and last occurrences each cut off part of one more.
    anchor.cover = std::min(1.0, anchor.cover + anchor.cover / static_cast<double>(anchor.alike));
    return anchor.cover >= kLeastCover ? std::optional(anchor) : std::nullopt;
  }

  std::optional<Anchor> choose_anchor() const {
    std::vector<Anchor> anchors;
    for (const std::vector<uint32_t>& positions : occurrences_) {
      if (const std::optional<Anchor> anchor = positions.size() > 2 ? judge(positions) : std::nullopt)
        anchors.push_back(*anchor);
    }
    if (anchors.empty()) return std::nullopt;
    const double best_cover = std::ranges::max(anchors, {}, &Anchor::cover).cover;
    std::erase_if(anchors, [&](const Anchor& anchor) { return anchor.cover < kFinerCover * best_cover; });
    std::ranges::stable_sort(anchors, std::greater(),
                             [](const Anchor& anchor) { return std::pair(anchor.alike, anchor.cover); });
    std::vector<Repeat> typical(anchors.size());
    std::ranges::transform(anchors, typical.begin(), &Anchor::typical);
    const std::vector<int64_t> symbols = count_symbols(tokens_, typical);
    const double enough = kFinerSymbols * static_cast<double>(std::ranges::max(symbols));
    return anchors[std::ranges::find_if(symbols,
                                        [&](int64_t count) { return static_cast<double>(count) >= enough; }) -
                   symbols.begin()];
  }

  // A loop ends with its last step, so steps end as far after the anchor as the pattern goes on after the
  // last.
  uint32_t offset_of_ends(const Anchor& anchor) const {
    size_t last = anchor.positions.size() - 1;
    while (!is_free({anchor.positions[last - 1], anchor.positions[last]}) ||
           !alike({anchor.positions[last - 1], anchor.positions[last]}, anchor.typical))
      --last;
    const uint32_t model = anchor.positions[last - 1], rest = anchor.positions[last];
    uint32_t offset = 0;
    while (model + offset < rest && rest + offset < tokens_.size() &&
           tokens_[model + offset].symbol == tokens_[rest + offset].symbol)
      ++offset;
    return offset;
  }

  void take(const Anchor& anchor) {
    const uint32_t offset = offset_of_ends(anchor);
    const uint32_t length = anchor.typical.end - anchor.typical.first;
    const auto end_after = [&](size_t i) {
      const size_t limit = i + 1 < anchor.positions.size() ? anchor.positions[i + 1] : tokens_.size();
      return static_cast<uint32_t>(std::min<size_t>(anchor.positions[i] + offset, limit));
    };
    const auto take_if_step = [&](Repeat stretch) {
      if (stretch.first >= stretch.end || !is_free(stretch) || !akin(stretch, anchor.typical)) return false;
      found_.push_back(stretch);
      return true;
    };
    for (size_t i = 0; i < anchor.positions.size(); ++i) {
      const uint32_t first = i > 0 ? end_after(i - 1) : 0, end = end_after(i);
      if (i > 0 && take_if_step({first, end})) continue;
      // Other work came first.
      if (end >= first + length && alike({end - length, end}, anchor.typical))
        take_if_step({end - length, end});
    }
  }

  std::span<const Token> tokens_;
  std::vector<Sums> sums_;
  uint32_t symbols_ = 0;
  std::vector<std::vector<uint32_t>> occurrences_;  // Of each symbol, and then of each pair.
  std::vector<Repeat> found_;
};

}  // namespace

std::vector<Repeat> find_repeats(std::span<const Token> tokens) { return RepeatFinder(tokens).find(); }

}  // namespace gpudiag
