// What a user's SQL may do.
#pragma once

#include <set>
#include <string>

#include "store/database.h"

namespace gpudiag::query {

// Statements that are prepared from now on can only read. `temporary_columns`, if given, gains the names of
// the columns that they read from temporary tables, other than through a USING or NATURAL join.
void allow_only_reading(const Database& database, std::set<std::string>* temporary_columns = nullptr);

void allow_everything(const Database& database);

}  // namespace gpudiag::query
