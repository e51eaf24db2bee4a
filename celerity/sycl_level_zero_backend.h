#pragma once

#include "backend/sycl_backend.h"

#include <memory>
#include <vector>

namespace celerity::detail {

/// Creates a `sycl_level_zero_backend`. If celerity-ze cannot start, logs why and creates the generic backend instead.
std::unique_ptr<backend> make_sycl_level_zero_backend(
    const std::vector<sycl::device>& devices, const sycl_backend::configuration& config);

} // namespace celerity::detail
