#pragma once

#include <cstddef>
#include <map>
#include <string>

#include "block/block.h"

namespace headrace {

/// Follows the schema that a union's blocks are widened to. Its methods throw Error at a conflict.
class UnionSchema {
 public:
  /// `known`, unless null, is what metadata tells of some of the inputs.
  UnionSchema(std::string name, Schema known) : name_(std::move(name)), known_(std::move(known)) {}

  /// Returns that of the next block. `schema` holds all the rows of its input so far.
  const Schema& add(size_t input, const Schema& schema);
  /// `schema` may be null.
  void end(size_t input, const Schema& schema);
  /// After the last input. It is null if there never was one.
  Schema last();

 private:
  void widen_to(size_t input, const Schema& schema);

  std::string name_;
  Schema known_;
  Schema widest_;
  std::map<size_t, Schema> without_rows_;
};

}  // namespace headrace
