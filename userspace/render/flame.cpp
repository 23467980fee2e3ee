#include "render/flame.h"

#include <algorithm>

#include "analysis/profile/instruction_totals.h"
#include "base/text.h"
#include "base/units.h"
#include "render/markup.h"

namespace gpudiag {
namespace {

constexpr uint32_t kFlameRowPixels = 18;
constexpr uint32_t kFlameTopPixels = 88;
constexpr size_t kLongestFlameName = 500;
constexpr size_t kLeftOutBytesABox = 150;

constexpr std::string_view kFlameStyle = R"(<style>
@media (prefers-color-scheme:dark){.flame:root{--card:#161c25;--text:#e4e9f0;--host:#5b97f7}}
.flame{font:12px system-ui,sans-serif;background:var(--card,#fff)}.flame text{fill:var(--text,#1b1b1b)}
.flame .box,.flame .act{cursor:pointer}.flame .box rect{stroke:var(--card,#fff);stroke-width:.5}
.flame .box text{fill:#1b1b1b}.flame .box:hover rect{stroke:var(--text,#000);stroke-width:2}
.flame .holds rect{fill:#fbf}.flame .found rect{fill:#f5f}
.flame .above{opacity:.7}.flame .act{fill:var(--host,#0645ad);text-decoration:underline}
</style>)";

constexpr std::string_view kFlameScript = R"(
for (const root of document.querySelectorAll('svg.flame:not(.live)')) {
  root.classList.add('live');
  const boxes = [...root.querySelectorAll('.box')].map(element => {
    const [x, y, width] = ['x', 'y', 'width'].map(name => parseFloat(element.getAttribute(name)));
    return {element, x, y, width, title: element.firstChild.textContent};
  });
  const status = root.querySelector('.status');
  const zoom = to => {
    for (const box of boxes) {
      const [inner, outer] = box.y < to.y ? [to, box] : [box, to];
      const middle = inner.x + inner.width / 2;
      const shown = middle > outer.x && middle < outer.x + outer.width;
      box.element.style.display = shown ? '' : 'none';
      box.element.classList.toggle('above', box.y < to.y);
      box.element.setAttribute('x', (box.y < to.y ? 0 : (box.x - to.x) / to.width * 100) + '%');
      box.element.setAttribute('width', Math.min(100, box.width / to.width * 100) + '%');
    }
  };
  const leftOut = root.querySelector('.left-out');
  const search = () => {
    const word = (prompt('Highlight the boxes that contain:') || '').toLowerCase();
    const matches = name => word !== '' && name.toLowerCase().includes(word);
    let end = 0, share = 0, whole = leftOut.dataset.whole === 'true';
    for (const box of boxes) {
      const found = matches(box.title.split('\n')[0]);
      box.element.classList.toggle('found', found);
      box.element.classList.remove('holds');
      if (found && box.x + box.width / 2 > end) [end, share] = [box.x + box.width, share + box.width];
      box.counted = box.x + box.width / 2 < end;
    }
    for (const name of [...leftOut.children].filter(element => matches(element.textContent))) {
      whole = whole && name.dataset.whole === 'true';
      for (const [box, part] of JSON.parse(name.dataset.under)) {
        boxes[box].element.classList.add('holds');
        if (!boxes[box].counted) share += part;
      }
    }
    status.textContent = word && `"${word}" matches ${whole ? '' : 'at least '}${share.toFixed(1)}%`;
  };
  for (const box of boxes) {
    box.element.addEventListener('click', () => zoom(box));
    box.element.addEventListener('mouseover', () => {
      status.textContent = box.title.split('\n').reverse().join(' - ');
    });
  }
  for (const [name, act] of [['.reset', () => boxes.length && zoom(boxes[0])], ['.search', search]]) {
    root.querySelector(name).addEventListener('click', act);
    root.querySelector(name).addEventListener('keydown', event => {
      if (event.key !== 'Enter' && event.key !== ' ') return;
      event.preventDefault();
      act();
    });
  }
}
)";

struct FlameColour {
  std::string_view names;  // Each between spaces.
  std::string_view fill;
};

// A hue for each side of the link, and for each family of stalls.
constexpr FlameColour kReasonColours[] = {
    {" host.api long_scoreboard ", "#7db8ec"},
    {" host.module-load lg_throttle tex_throttle ", "#b3d9f7"},
    {" host.queue-full drain imc_miss ", "#8fdbe0"},
    {" host.preempted short_scoreboard mio_throttle ", "#a3a9f0"},
    {" host.profiler ", "#b8c4d0"},
    {" link.transfer-wait branch_resolving no_instructions ", "#f9d976"},
    {" link.contention barrier ", "#f6a35c"},
    {" link.fault membar sleeping warpgroup_arrive ", "#f08a86"},
    {" gpu.stream-wait selected ", "#8fd18f"},
    {" gpu.event-wait not_selected ", "#c6e6a0"},
    {" gpu.busy math_pipe_throttle gmma ", "#5fbf9f"},
    {" gpu.other-process wait dispatch_stall ", "#d5b0e8"},
};
constexpr std::string_view kNoReasonColour = "#d4d4d4";

// The name and colour of each FlameNode::Kind, for a graph without reasons.
constexpr FlameColour kKindColours[] = {
    {"all", "#d4d4d4"},      {"process", "#d5b0e8"}, {"host stack", "#b3d9f7"}, {"range", "#f9d976"},
    {"operator", "#8fdbe0"}, {"kernel", "#8fd18f"},  {"line", "#c6e6a0"},       {"reason", "#f6a35c"}};

FlameColour colour_of(const FlameGraph& graph, const FlameNode& node) {
  if (graph.nodes.front().reason == 0) return kKindColours[static_cast<size_t>(node.kind)];
  const std::string& reason = graph.names[node.reason];
  for (const FlameColour& colour : kReasonColours) {
    if (contains(colour.names, " " + reason + " ")) return {reason, colour.fill};
  }
  return {reason.empty() ? "not sampled" : std::string_view(reason), kNoReasonColour};
}

std::string_view meaning_of_reason(const FlameGraph& graph, std::string_view reason) {
  if (graph.weight == FlameWeight::kGpuTime) return describe_stall(reason).meaning;
  return std::ranges::find(kCauses, reason, &CauseInfo::id)->meaning;
}

std::string flame_text(std::string_view text, size_t size) {
  return escape_markup(ellipsize(printable(text), size));
}

std::string flame_box(const FlameGraph& graph, const FlameNode& node, double percent_per_ns) {
  std::string facts =
      fmt::format("{}, {}", format_duration(node.total_ns),
                  format_percent(static_cast<double>(node.total_ns), static_cast<double>(graph.total_ns())));
  if (const std::string& reason = graph.names[node.reason]; !reason.empty())
    facts += fmt::format("; {}{}: {}", node.kind == FlameNode::Kind::kReason ? "" : "mostly ", reason,
                         meaning_of_reason(graph, reason));
  return fmt::format(
      R"(<svg class="box" x="{:.5f}%" y="{}" width="{:.5f}%" height="{}"><title>{}&#10;{}</title>)"
      R"(<rect width="100%" height="100%" fill="{}"/><text x="4" y="13">{}</text></svg>)"
      "\n",
      static_cast<double>(node.start_ns) * percent_per_ns, kFlameTopPixels + node.depth * kFlameRowPixels,
      static_cast<double>(node.total_ns) * percent_per_ns, kFlameRowPixels,
      flame_text(graph.names[node.name], kLongestFlameName), escape_markup(facts),
      colour_of(graph, node).fill, flame_text(graph.label(node), 150));
}

// The colours that cover the most, in one line.
std::string flame_legend(const FlameGraph& graph) {
  std::map<std::string_view, std::pair<double, std::string_view>> areas;
  for (const FlameNode& node : graph.nodes) {
    if (node.kind == FlameNode::Kind::kRoot) continue;
    const FlameColour colour = colour_of(graph, node);
    areas[colour.names] = {areas[colour.names].first + static_cast<double>(node.total_ns), colour.fill};
  }
  std::vector<std::pair<std::string_view, std::pair<double, std::string_view>>> ranked(areas.begin(),
                                                                                       areas.end());
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.second.first; });
  ranked.resize(std::min<size_t>(ranked.size(), 8));
  std::string text = R"(<text x="4" y="58">)";
  for (const auto& [name, area] : ranked)
    text += fmt::format(R"(<tspan fill="{}">&#9608;</tspan> {}&#8195;)", area.second, escape_markup(name));
  return text + "</text>\n";
}

// The widest that is left out.
int64_t cut_off_ns(const FlameGraph& graph, size_t max_boxes) {
  if (graph.nodes.size() <= max_boxes) return 0;
  std::vector<int64_t> widths_ns(graph.nodes.size());
  std::ranges::transform(graph.nodes, widths_ns.begin(), &FlameNode::total_ns);
  std::ranges::nth_element(widths_ns, widths_ns.begin() + static_cast<ptrdiff_t>(max_boxes), std::greater());
  return widths_ns[max_boxes];
}

// For the search: the names in the boxes that are left out, the widest first. A kernel has its percent under
// each box that is drawn. Other boxes can lie within each other, so their time cannot be added up.
std::string left_out_names(const FlameGraph& graph, int64_t left_out_ns, size_t limit_bytes) {
  struct Name {
    StringId name = 0;
    int64_t total_ns = 0;
    bool only_kernels = true;
    std::map<uint32_t, int64_t> under_ns;
  };
  if (left_out_ns >= graph.total_ns())
    return fmt::format(R"(<defs class="left-out" data-whole="{}"/>)", graph.total_ns() == 0);
  std::vector<Name> names(graph.names.size());
  std::vector<uint32_t> drawn;  // At each depth, the nearest box that is.
  uint32_t boxes = 0;
  for (const FlameNode& node : graph.nodes) {
    drawn.resize(node.depth);
    drawn.push_back(node.total_ns > left_out_ns ? boxes++ : drawn.back());
    if (node.total_ns > left_out_ns) continue;
    Name& name = names[node.name];
    name.name = node.name;
    name.total_ns = saturating_sum(name.total_ns, node.total_ns);
    if (node.kind == FlameNode::Kind::kKernel) {
      name.under_ns[drawn.back()] += node.total_ns;
    } else {
      name.only_kernels = false;
    }
  }
  std::erase_if(names, [](const Name& name) { return name.total_ns == 0; });
  std::ranges::stable_sort(names, std::greater(),
                           [](const Name& name) { return std::pair(name.only_kernels, name.total_ns); });
  std::string texts;
  size_t kept = 0;
  for (; kept < names.size() && texts.size() < limit_bytes; ++kept) {
    std::vector<std::string> parts;
    for (const auto& [box, time_ns] : names[kept].under_ns)
      parts.push_back(fmt::format(
          "[{},{:.4g}]", box, 100 * static_cast<double>(time_ns) / static_cast<double>(graph.total_ns())));
    texts += fmt::format(R"(<text data-whole="{}" data-under="[{}]">{}</text>)", names[kept].only_kernels,
                         join(parts, ","), flame_text(graph.names[names[kept].name], kLongestFlameName));
  }
  return fmt::format(R"(<defs class="left-out" data-whole="{}">{}</defs>)", kept == names.size(), texts);
}

}  // namespace

std::string flame_svg(const FlameGraph& graph, size_t max_boxes) {
  const int64_t left_out_ns = cut_off_ns(graph, max_boxes);
  std::string boxes;
  uint32_t rows = 0;
  const double percent_per_ns = 100 / static_cast<double>(std::max<int64_t>(graph.total_ns(), 1));
  for (const FlameNode& node : graph.nodes) {
    if (node.total_ns <= left_out_ns) continue;
    boxes += flame_box(graph, node, percent_per_ns);
    rows = std::max(rows, node.depth + 1);
  }
  std::string title =
      fmt::format("{}: {} in {}", graph.weight == FlameWeight::kGpuTime ? "GPU time" : "Launch delay",
                  format_duration(graph.total_ns()), format_count(graph.launches, "launch", "launches"));
  if (graph.weight == FlameWeight::kGpuIdle)
    title = fmt::format("The host while the GPU idled: {}", format_duration(graph.total_ns()));
  if (graph.sampled_launches > 0 && graph.sampled_launches < graph.launches)
    title += fmt::format("; stacks are estimated from {} of them", format_count(graph.sampled_launches));
  const std::string hottest = graph.hottest_path();
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" class="flame" width="100%" height="{}">{}
<text x="4" y="18" font-size="15" font-weight="bold">{}</text>
<text x="4" y="38">{}</text>
{}<text class="act search" x="4" y="78" tabindex="0" role="button">Search</text>
<text class="act reset" x="60" y="78" tabindex="0" role="button">Reset zoom</text>
<text class="status" x="148" y="78" role="status">Click a box to zoom.</text>
{}{}<script><![CDATA[{}]]></script></svg>
)",
      kFlameTopPixels + rows * kFlameRowPixels + 4, kFlameStyle, title,
      hottest.empty() ? "There is nothing to draw." : "Hottest path: " + escape_markup(hottest),
      flame_legend(graph), boxes, left_out_names(graph, left_out_ns, max_boxes * kLeftOutBytesABox),
      kFlameScript);
}

void write_folded(const FlameGraph& graph, OutputBuffer& output) {
  std::vector<std::string> names(graph.names.size());
  std::string path;
  std::vector<size_t> ends = {0};  // Of `path`, at each depth.
  for (const FlameNode& node : std::span(graph.nodes).subspan(1)) {
    std::string& name = names[node.name];
    if (name.empty()) {
      name = printable(graph.names[node.name]);
      std::ranges::replace(name, ';', ',');
    }
    ends.resize(node.depth);
    path.resize(ends.back());
    if (node.depth > 1) path += ';';
    path += node.kind == FlameNode::Kind::kReason ? "[" + name + "]" : name;
    ends.push_back(path.size());
    if (node.self_ns > 0) output.write(fmt::format("{} {}\n", path, node.self_ns));
  }
}

}  // namespace gpudiag
