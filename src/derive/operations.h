#pragma once

#include "derive/derivation.h"
#include "derive/workshop.h"

// Each emits its rows and returns its schema, which is null if there never was one.

namespace headrace {

Schema run(const Union& /*operation*/, const Workshop& workshop, const Emit& emit);
Schema run(const Zip& /*operation*/, const Workshop& workshop, const Emit& emit);
Schema run(const Repartition& operation, const Workshop& workshop, const Emit& emit);
Schema run(const Sort& operation, const Workshop& workshop, const Emit& emit);
Schema run(const ShuffleRows& operation, const Workshop& workshop, const Emit& emit);
Schema run(const ShuffleBlocks& operation, const Workshop& workshop, const Emit& emit);
Schema run(const ShuffleStream& operation, const Workshop& workshop, const Emit& emit);
Schema run(const Sample& operation, const Workshop& workshop, const Emit& emit);
Schema run(const Stratify& operation, const Workshop& workshop, const Emit& emit);
Schema run(const Combine& operation, const Workshop& workshop, const Emit& emit);
Schema run(const FindSplitters& operation, const Workshop& workshop, const Emit& emit);
Schema run(const Relay& /*operation*/, const Workshop& workshop, const Emit& emit);
Schema run(const MixWindow& operation, const Workshop& workshop, const Emit& emit);
Schema run(const Scatter& operation, const Workshop& workshop, const Emit& emit);

/// Adds kLotColumn. Each row draws by its number alone, so the order owes nothing to blocks.
Table with_lots(const Table& table, uint64_t seed, int64_t first_row);

}  // namespace headrace
