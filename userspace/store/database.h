// A thin owner of SQLite connections and statements.
#pragma once

#include <sqlite3.h>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/result.h"

namespace gpudiag {

constexpr std::string_view kSqliteMagic{"SQLite format 3\0", 16};

class Statement {
 public:
  // Whether there is another row.
  Result<bool> step();

  // Runs a statement that returns no rows, and makes it ready to run again.
  Result<> run();

  // Calls `row()`, which returns Result<>, for each row.
  Result<> for_each_row(auto&& row) {
    for (;;) {
      GPUDIAG_TRY(const bool more, step());
      if (!more) return {};
      GPUDIAG_CHECK(row());
    }
  }

  bool is_null(int column) const { return sqlite3_column_type(get(), column) == SQLITE_NULL; }
  int64_t integer(int column) const { return sqlite3_column_int64(get(), column); }
  double real(int column) const { return sqlite3_column_double(get(), column); }
  std::string_view text(int column) const;  // Valid until the next step.

  sqlite3_stmt* get() const { return statement_.get(); }

 private:
  friend class Database;
  Statement(sqlite3_stmt* statement, std::string name)
      : statement_(statement, sqlite3_finalize), name_(std::move(name)) {}

  std::unique_ptr<sqlite3_stmt, int (*)(sqlite3_stmt*)> statement_;
  std::string name_;
};

// For one thread at a time. `name` is what error messages call the file.
class Database {
 public:
  // For files from outside: never changes the file, and runs no view, trigger or function that its schema
  // names.
  static Result<Database> open_untrusted(const std::string& path, const std::string& name);

  // An existing file of ours, or ":memory:".
  static Result<Database> open_writable(const std::string& path, const std::string& name);

  Result<Statement> prepare(std::string_view sql) const;
  Result<> execute(const std::string& sql) const;

  // The first value of the first row; 0 if there is none.
  Result<int64_t> query_integer(std::string_view sql) const;

  // Empty if there is no ordinary table of that name.
  Result<std::vector<std::string>> columns_of(const std::string& table) const;

  // How long a statement waits for other connections' locks; 5 s at first.
  void wait_for_others(int milliseconds) const { sqlite3_busy_timeout(get(), milliseconds); }
  // Whether another connection keeps this one from writing.
  bool is_held_by_another() const;
  // Whether its file was renamed or removed. SQLite writes to it no more then.
  bool has_moved() const;
  // Overwrites `target` with this database.
  Result<> copy_to(const Database& target) const;

  const std::string& name() const { return name_; }
  sqlite3* get() const { return connection_.get(); }

 private:
  static Result<Database> open(const std::string& path, const std::string& name, int flags);
  static Result<Database> open_rolled_back_copy(const std::string& path, const std::string& name);
  Database(sqlite3* connection, std::string name)
      : connection_(connection, sqlite3_close_v2), name_(std::move(name)) {}

  std::unique_ptr<TemporaryFolder> scratch_;
  std::unique_ptr<sqlite3, int (*)(sqlite3*)> connection_;
  std::string name_;
};

}  // namespace gpudiag
