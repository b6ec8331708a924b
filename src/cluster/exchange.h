#pragma once

#include <memory>

#include "cluster/pass.h"

namespace headrace::cluster {

/// Lets all nodes share a sort, a shuffle of all rows, or an aggregate by keys.
///
/// The input is kept where it is made, a sample cuts its keys into ranges, and each node divides
/// its rows among those. The units that it then supplies each gather one range and sort it, so the
/// rows come in the order that one machine gives.
///
/// Returns null for any other derivation.
std::unique_ptr<Supply> exchange_supply(Means means, const Split::Contents& contents,
                                        const Lots& lots);

}  // namespace headrace::cluster
