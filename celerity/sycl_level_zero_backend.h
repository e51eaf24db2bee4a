#pragma once

#include "backend/sycl_backend.h"

#include <memory>
#include <vector>

namespace celerity::detail {

/// Whether the backend should be offered for this device: it is a Level Zero GPU, `CZE_BACKEND` is not `off`, and
/// celerity-ze starts. Under `CZE_BACKEND=require`, a no ends the program.
bool level_zero_backend_accepts(const sycl::device& device);

/// Creates a `sycl_level_zero_backend`. If celerity-ze cannot start, logs why and creates the generic backend instead.
std::unique_ptr<backend> make_sycl_level_zero_backend(
    const std::vector<sycl::device>& devices, const sycl_backend::configuration& config);

} // namespace celerity::detail
