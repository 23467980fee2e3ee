#include "render/query/launch_table.h"

#include "analysis/launch/attribution.h"

namespace gpudiag::query {
namespace {

Result<> insert_launch_row(Statement& insert, const Work& work, Cause cause, int64_t value) {
  const std::string_view id = info_of(cause).id;
  sqlite3_bind_int64(insert.get(), 1, int64_t{work.record} + 1);
  sqlite3_bind_text64(insert.get(), 2, id.data(), id.size(), SQLITE_STATIC, SQLITE_UTF8);
  sqlite3_bind_int64(insert.get(), 3, value);
  return insert.run();
}

}  // namespace

Result<> create_launch_tables(const Database& database) {
  return database.execute(
      "CREATE TABLE launch (kernel INTEGER PRIMARY KEY, cause TEXT, call INTEGER);"
      "CREATE TABLE launch_cause (kernel INTEGER, cause TEXT, time_ns INTEGER)");
}

Result<> fill_launch_tables(const Database& database, const Capture& capture, bool with_causes) {
  const Attribution attribution(capture);
  GPUDIAG_CHECK(database.execute("BEGIN"));
  GPUDIAG_TRY(Statement launches, database.prepare("INSERT INTO launch VALUES (?, ?, ?)"));
  GPUDIAG_TRY(Statement causes, database.prepare("INSERT INTO launch_cause VALUES (?, ?, ?)"));
  for (const Work& work : attribution.schedule().work()) {
    if (work.kind != WorkKind::kKernel || work.call == kNoId) continue;
    const LaunchSplit split = attribution.split(work);
    GPUDIAG_CHECK(insert_launch_row(launches, work, split.main_cause(), int64_t{work.call} + 1));
    for (const CauseInfo& info : kCauses) {
      if (with_causes && split.causes[info.cause] != 0)
        GPUDIAG_CHECK(insert_launch_row(causes, work, info.cause, split.causes[info.cause]));
    }
  }
  return database.execute("COMMIT");
}

}  // namespace gpudiag::query
