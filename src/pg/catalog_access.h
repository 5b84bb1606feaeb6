#pragma once

#include "pg/identity.h"
#include "pg/query.h"

namespace streams::apply {

// Runs queries on streams_catalog, whoever is applying.
template <typename Body>
void with_catalog_rights(Body&& body) {
  pg::run_as(BOOTSTRAP_SUPERUSERID, [&] {
    if (std::string_view(namespace_search_path) != pg::kFixedSearchPath) {
      pg::set_in_scope("search_path", pg::kFixedSearchPath);
    }
    body();
  });
}

}  // namespace streams::apply
