#include "render/query/range_joins.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "render/query/authorizer.h"

namespace gpudiag::query {
namespace {

using Names = std::vector<std::string>;

std::set<std::string> words_of(std::string text) {
  std::ranges::replace_if(
      text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }, ' ');
  const std::vector<std::string_view> words = split(text, ' ');
  return {words.begin(), words.end()};
}

// Whether a USING or NATURAL join may compare the column.
bool may_join_on(const std::string& lower_sql, const std::string& column) {
  for (size_t at = lower_sql.find("using"); at != std::string::npos; at = lower_sql.find("using", at + 1)) {
    if (words_of(lower_sql.substr(at, lower_sql.find(')', at) - at)).contains(column)) return true;
  }
  return contains(lower_sql, "natural");
}

std::string quoted_list(Names names) {
  for (std::string& name : names) name = fmt::format("\"{}\"", name);
  return join(names, ", ");
}

// Asks SQLite's planner which indexes it would use. It has no statistics, so an empty copy is planned like a
// full one.
class JoinIndexer {
 public:
  JoinIndexer(const Database& database, const std::string& sql) : database_(database), sql_(sql) {}

  Result<> index(const std::string& table) const {
    GPUDIAG_CHECK(
        database_.execute(fmt::format("CREATE TEMP TABLE {0} AS SELECT * FROM main.{0} LIMIT 0", table)));
    GPUDIAG_TRY(const Names columns, columns_in_join(table));
    std::vector<Names> indexes;
    for (const std::string& time : columns) {
      if (!time.ends_with("_ns")) continue;
      GPUDIAG_TRY(Names index, best_index(table, columns, time));
      if (!index.empty()) indexes.push_back(std::move(index));
    }
    GPUDIAG_CHECK(database_.execute("DROP TABLE temp." + table));
    if (indexes.empty()) return {};
    std::string copy =
        fmt::format("CREATE TEMP TABLE {0} AS SELECT {1} FROM main.{0};", table, quoted_list(columns));
    for (const Names& index : indexes)
      copy +=
          fmt::format("CREATE INDEX temp.{0}_by_{1} ON {0} ({2});", table, index.back(), quoted_list(index));
    return database_.execute(copy);
  }

 private:
  struct Plan {
    Names loops;
    std::set<std::string> temporary_columns;
  };

  // Empty if the SQL is wrong or refused.
  Result<Plan> plan() const {
    Plan plan;
    allow_only_reading(database_, &plan.temporary_columns);
    Result<Statement> statement = database_.prepare("EXPLAIN QUERY PLAN " + sql_);
    // The user may be asking for the plan too.
    if (!statement) statement = database_.prepare(sql_);
    Result<> listed;
    if (statement && sqlite3_stmt_isexplain(statement->get()) == 2) {
      listed = statement->for_each_row([&]() -> Result<> {
        const std::string_view line = statement->text(3);
        if (line.starts_with("SCAN") || line.starts_with("SEARCH")) plan.loops.emplace_back(line);
        return {};
      });
    }
    allow_everything(database_);
    GPUDIAG_CHECK(listed);
    return plan;
  }

  // None if the query reads nothing else.
  Result<Names> columns_in_join(const std::string& table) const {
    GPUDIAG_TRY(const Plan found, plan());
    if (found.loops.size() < 2) return Names();
    GPUDIAG_TRY(const Statement all, database_.prepare("SELECT * FROM temp." + table));
    const std::string lower_sql = lower_case(sql_);
    Names columns;
    for (int i = 0; i < sqlite3_column_count(all.get()); ++i) {
      const std::string column = sqlite3_column_name(all.get(), i);
      if (found.temporary_columns.contains(column) || may_join_on(lower_sql, column))
        columns.push_back(column);
    }
    return columns;
  }

  // The columns that are compared for equality, and then `time`. Empty if that is not searched between two
  // bounds.
  Result<Names> best_index(const std::string& table, const Names& columns, const std::string& time) const {
    Names best = {time};
    for (const std::string& column : columns) {
      if (column == time) continue;
      Names longer = best;
      longer.insert(longer.end() - 1, column);
      GPUDIAG_TRY(const bool used, is_used(table, longer));
      if (used) best = std::move(longer);
    }
    GPUDIAG_TRY(const bool used, is_used(table, best));
    return used ? best : Names();
  }

  Result<bool> is_used(const std::string& table, const Names& index) const {
    GPUDIAG_CHECK(
        database_.execute(fmt::format("CREATE INDEX temp.on_trial ON {} ({})", table, quoted_list(index))));
    GPUDIAG_TRY(const Plan found, plan());
    GPUDIAG_CHECK(database_.execute("DROP INDEX temp.on_trial"));
    const std::string bounds = fmt::format("{0}>? AND {0}<?", index.back());
    return std::ranges::any_of(found.loops, [&](const std::string& loop) {
      return contains(loop, "INDEX on_trial (") && contains(loop, bounds);
    });
  }

  const Database& database_;
  const std::string& sql_;
};

}  // namespace

Result<> index_range_joins(const Database& database, const std::string& sql) {
  const std::set<std::string> words = words_of(lower_case(sql));
  Names tables;
  GPUDIAG_TRY(Statement names,
              database.prepare("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')"));
  GPUDIAG_CHECK(names.for_each_row([&]() -> Result<> {
    if (const std::string name(names.text(0)); words.contains(name)) tables.push_back(name);
    return {};
  }));
  // The copies stay in memory, like the rest, up to this many KiB.
  GPUDIAG_CHECK(database.execute("PRAGMA temp.cache_size = -2000000"));
  const JoinIndexer indexer(database, sql);
  for (const std::string& table : tables) GPUDIAG_CHECK(indexer.index(table));
  return {};
}

}  // namespace gpudiag::query
