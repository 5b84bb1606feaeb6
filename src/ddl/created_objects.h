#pragma once

#include "pg/server.h"

namespace streams::ddl {

// Collects the relations, routines, types and schemas that are made while it exists. One that is replaced is not made.
class CreatedObjects {
 public:
  CreatedObjects();
  CreatedObjects(const CreatedObjects&) = delete;
  CreatedObjects& operator=(const CreatedObjects&) = delete;
  ~CreatedObjects();

  static void on_object_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument);

  // An entry in each for every object.
  std::vector<Oid> catalogs;
  std::vector<Oid> objects;

 private:
  CreatedObjects* outer_;
};

}  // namespace streams::ddl
