#include "store/database.h"

#include <cerrno>
#include <filesystem>

namespace gpudiag {
namespace {

Failure sqlite_failure(sqlite3* connection, const std::string& name) {
  // Its own words for a quota or `ulimit -f` are "disk I/O error".
  const int last_errno = errno;
  if (sqlite3_extended_errcode(connection) == SQLITE_IOERR_WRITE && last_errno != 0)
    return fail("{}: {}", name, std::generic_category().message(last_errno));
  return fail("{}: {}", name, sqlite3_errmsg(connection));
}

}  // namespace

Result<bool> Statement::step() {
  const int code = sqlite3_step(get());
  if (code != SQLITE_ROW && code != SQLITE_DONE) return sqlite_failure(sqlite3_db_handle(get()), name_);
  return code == SQLITE_ROW;
}

Result<> Statement::run() {
  const Result<bool> stepped = step();
  sqlite3_reset(get());
  if (!stepped) return fail(stepped.error());
  return {};
}

std::string_view Statement::text(int column) const {
  const auto* bytes = reinterpret_cast<const char*>(sqlite3_column_text(get(), column));
  return bytes == nullptr ? std::string_view() : std::string_view(bytes, sqlite3_column_bytes(get(), column));
}

Result<Database> Database::open(const std::string& path, const std::string& name, int flags) {
  // Debian's SQLite takes any name that starts with "file:" for a URI.
  const std::string literal = path.starts_with("file:") ? "./" + path : path;
  sqlite3* connection = nullptr;
  const int code = sqlite3_open_v2(literal.c_str(), &connection, flags | SQLITE_OPEN_NOMUTEX, nullptr);
  Database database(connection, name);
  if (code != SQLITE_OK) return sqlite_failure(connection, name);
  sqlite3_busy_timeout(connection, 5000);
  return database;
}

Result<Database> Database::open_writable(const std::string& path, const std::string& name) {
  if (path == ":memory:") return open(path, name, SQLITE_OPEN_READWRITE);
  // Another user of the folder may have put a link in the file's place. SQLite refuses links anywhere in the
  // path, so those that lead to the folder are resolved first.
  std::error_code error;
  const std::filesystem::path folder = std::filesystem::canonical(folder_of(path), error);
  if (error) return fail("cannot write {}: {}", name, error.message());
  return open(folder / file_name_of(path), name, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW);
}

// A writer that was killed in mid-commit leaves a journal, which only a writable connection can roll back.
Result<Database> Database::open_rolled_back_copy(const std::string& path, const std::string& name) {
  GPUDIAG_TRY(TemporaryFolder scratch, TemporaryFolder::create());
  const std::string copy = scratch.path() + "/copy";
  for (const char* suffix : {"", "-journal"}) {
    std::error_code error;
    std::filesystem::copy_file(std::filesystem::canonical(path, error).string() + suffix, copy + suffix,
                               error);
    if (!error) std::filesystem::permissions(copy + suffix, std::filesystem::perms::owner_all, error);
    if (error) return fail("cannot recover {}: {}", name, error.message());
  }
  GPUDIAG_TRY(Database database, open_writable(copy, name));
  database.scratch_ = std::make_unique<TemporaryFolder>(std::move(scratch));
  return database;
}

Result<Database> Database::open_untrusted(const std::string& path, const std::string& name) {
  const auto restricted = [](Result<Database> database) {
    if (!database) return database;
    sqlite3_db_config(database->get(), SQLITE_DBCONFIG_DEFENSIVE, 1, nullptr);
    for (const int feature :
         {SQLITE_DBCONFIG_TRUSTED_SCHEMA, SQLITE_DBCONFIG_ENABLE_VIEW, SQLITE_DBCONFIG_ENABLE_TRIGGER}) {
      sqlite3_db_config(database->get(), feature, 0, nullptr);
    }
    return database;
  };
  GPUDIAG_TRY(Database database, restricted(open(path, name, SQLITE_OPEN_READONLY)));
  if (!database.query_integer("PRAGMA schema_version") &&
      sqlite3_extended_errcode(database.get()) == SQLITE_READONLY_ROLLBACK) {
    return restricted(open_rolled_back_copy(path, name));
  }
  return database;
}

Result<Statement> Database::prepare(std::string_view sql) const {
  sqlite3_stmt* statement = nullptr;
  if (sqlite3_prepare_v2(get(), sql.data(), static_cast<int>(sql.size()), &statement, nullptr) != SQLITE_OK) {
    return sqlite_failure(get(), name_);
  }
  return Statement(statement, name_);
}

Result<> Database::execute(const std::string& sql) const {
  if (sqlite3_exec(get(), sql.c_str(), nullptr, nullptr, nullptr) != SQLITE_OK)
    return sqlite_failure(get(), name_);
  return {};
}

bool Database::is_held_by_another() const {
  return sqlite3_exec(get(), "BEGIN EXCLUSIVE; ROLLBACK", nullptr, nullptr, nullptr) == SQLITE_BUSY;
}

bool Database::has_moved() const {
  int moved = 0;
  sqlite3_file_control(get(), "main", SQLITE_FCNTL_HAS_MOVED, &moved);
  return moved != 0;
}

Result<> Database::copy_to(const Database& target) const {
  sqlite3_backup* const backup = sqlite3_backup_init(target.get(), "main", get(), "main");
  if (backup == nullptr) return sqlite_failure(target.get(), name_);
  const int code = sqlite3_backup_step(backup, -1);
  sqlite3_backup_finish(backup);
  if (code != SQLITE_DONE) return fail("{}: {}", name_, sqlite3_errstr(code));
  return {};
}

Result<int64_t> Database::query_integer(std::string_view sql) const {
  GPUDIAG_TRY(Statement statement, prepare(sql));
  GPUDIAG_TRY(const bool found, statement.step());
  return found ? statement.integer(0) : 0;
}

Result<std::vector<std::string>> Database::columns_of(const std::string& table) const {
  GPUDIAG_TRY(Statement statement, prepare("SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c "
                                           "WHERE t.type = 'table' AND t.rootpage > 0 AND t.name = ?"));
  sqlite3_bind_text(statement.get(), 1, table.c_str(), -1, SQLITE_STATIC);
  std::vector<std::string> columns;
  GPUDIAG_CHECK(statement.for_each_row([&]() -> Result<> {
    columns.emplace_back(statement.text(0));
    return {};
  }));
  return columns;
}

}  // namespace gpudiag
