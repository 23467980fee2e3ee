#include "render/query/query.h"

#include <algorithm>

#include "base/text.h"
#include "model/fields.h"
#include "render/query/authorizer.h"
#include "render/query/functions.h"
#include "render/query/job_table.h"
#include "render/query/launch_table.h"
#include "render/query/range_joins.h"
#include "render/query/span_table.h"
#include "render/query/step_table.h"
#include "render/query/views.h"

namespace gpudiag::query {
namespace {

constexpr const char* kListHint = "run gpudiag query --views for the views and their columns";

// The query and the definitions of the views that it may read, in lower case. Only the tables named here are
// filled, which for a large trace is most of the cost. The authorizer cannot tell: it is not asked about the
// columns of a USING or NATURAL join.
std::string reachable_sql(std::string sql) {
  sql = lower_case(sql);
  for (auto view = views().rbegin(); view != views().rend(); ++view) {
    if (contains(sql, view->name)) sql += fmt::format(" {}", view->select);
  }
  return sql;
}

Result<CaptureWriter> build_database(Capture capture, const std::string& reachable) {
  GPUDIAG_TRY(Database memory, Database::open_writable(":memory:", "the query failed"));
  GPUDIAG_TRY(CaptureWriter store, CaptureWriter::create(std::move(memory)));
  const Database& database = store.database();
  add_functions(database);
  GPUDIAG_CHECK(create_launch_tables(database));
  if (contains(reachable, "launch"))
    GPUDIAG_CHECK(fill_launch_tables(database, capture, contains(reachable, "launch_cause")));
  GPUDIAG_CHECK(create_step_table(database));
  if (contains(reachable, "found_step")) GPUDIAG_CHECK(fill_step_table(database, Schedule(capture)));
  GPUDIAG_CHECK(create_span_table(database));
  if (contains(reachable, "span_idleness")) GPUDIAG_CHECK(fill_span_table(database, Schedule(capture)));
  GPUDIAG_CHECK(create_job_table(database));
  if (contains(reachable, "job_wait")) GPUDIAG_CHECK(fill_job_table(database, capture));
  visit_record_tables(capture, [&]<typename Rows>(const char* table, Rows& rows) {
    if (!contains(reachable, table)) rows = Rows();
  });
  GPUDIAG_CHECK(store.append(capture));
  for (const View& view : views())
    GPUDIAG_CHECK(database.execute(fmt::format("CREATE VIEW {} AS {}", view.name, view.select)));
  return store;
}

// Whether more than white space and comments follows the statement.
bool has_second_statement(const Database& database, const Statement& first, std::string_view sql) {
  const Result<Statement> next =
      database.prepare(sql.substr(std::string_view(sqlite3_sql(first.get())).size()));
  return !next || next->get() != nullptr;
}

}  // namespace

Result<Query> Query::prepare(Capture capture, const std::string& sql) {
  GPUDIAG_TRY(CaptureWriter store, build_database(std::move(capture), reachable_sql(sql)));
  const Database& database = store.database();
  sqlite3_limit(database.get(), SQLITE_LIMIT_ATTACHED, 0);
  GPUDIAG_CHECK(index_range_joins(database, sql));
  allow_only_reading(database);

  Result<Statement> statement = database.prepare(sql);
  const bool refused = statement ? statement->get() != nullptr && sqlite3_stmt_readonly(statement->get()) == 0
                                 : sqlite3_errcode(database.get()) == SQLITE_AUTH ||
                                       contains(statement.error().message, "because it is a view");
  if (refused) return fail("the query is not allowed: queries are read-only").hint("use SELECT");
  if (!statement) return fail("{}", statement.error().message).hint(kListHint);
  if (statement->get() == nullptr) return fail("the query is empty").hint(kListHint);
  if (has_second_statement(database, *statement, sql))
    return fail("the query has more than one statement")
        .hint("combine them with WITH, or run them one by one");
  return Query(std::move(store), *std::move(statement));
}

std::vector<std::string> Query::column_names() const {
  std::vector<std::string> names(sqlite3_column_count(statement_.get()));
  for (size_t i = 0; i < names.size(); ++i)
    names[i] = sqlite3_column_name(statement_.get(), static_cast<int>(i));
  return names;
}

}  // namespace gpudiag::query
