// SQLite makes its own indexes for a join on equal values, but not for one on a range of time.
#pragma once

#include <string>

#include "store/database.h"

namespace gpudiag::query {

// Hides each view or table that `sql` searches for times between two bounds behind a temporary copy, which
// has the same name, the columns that are read, and an index for that search. SQL that is wrong or refused
// changes nothing.
Result<> index_range_joins(const Database& database, const std::string& sql);

}  // namespace gpudiag::query
