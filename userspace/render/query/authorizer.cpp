#include "render/query/authorizer.h"

namespace gpudiag::query {
namespace {

int authorize_reading(void* temporary_columns, int action, const char* first, const char* second,
                      const char* schema, const char* /*view*/) {
  const auto is = [](const char* name, const char* wanted) { return sqlite3_stricmp(name, wanted) == 0; };
  if (temporary_columns != nullptr && action == SQLITE_READ && is(schema, "temp"))
    static_cast<std::set<std::string>*>(temporary_columns)->insert(second);
  const bool allowed =
      action == SQLITE_SELECT || action == SQLITE_READ || action == SQLITE_RECURSIVE ||
      (action == SQLITE_FUNCTION && !is(second, "load_extension") && !is(second, "fts3_tokenizer")) ||
      (action == SQLITE_PRAGMA && is(first, "table_info"));
  return allowed ? SQLITE_OK : SQLITE_DENY;
}

}  // namespace

void allow_only_reading(const Database& database, std::set<std::string>* temporary_columns) {
  sqlite3_set_authorizer(database.get(), authorize_reading, temporary_columns);
}

void allow_everything(const Database& database) { sqlite3_set_authorizer(database.get(), nullptr, nullptr); }

}  // namespace gpudiag::query
