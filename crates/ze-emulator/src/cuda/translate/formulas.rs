//! The C++ for operations on scalars. `{0}` stands for the first operand, and the result is cast to its type.

use spirv::{BuiltIn, Op, OpenclStd100Op as Math};

pub fn of_operation(op: Op) -> Option<&'static str> {
    Some(match op {
        Op::IAdd | Op::FAdd => "{0} + {1}",
        Op::ISub | Op::FSub => "{0} - {1}",
        Op::IMul | Op::FMul | Op::VectorTimesScalar => "{0} * {1}",
        Op::UDiv | Op::FDiv => "{0} / {1}",
        Op::UMod => "{0} % {1}",
        Op::SDiv => "as_signed({0}) / as_signed({1})",
        Op::SRem => "as_signed({0}) % as_signed({1})",
        Op::FRem => "fmod({0}, {1})",
        Op::SNegate | Op::FNegate => "-{0}",
        Op::Not => "~{0}",
        Op::BitCount => "__popcll({0})",
        Op::BitwiseAnd | Op::LogicalAnd => "{0} & {1}",
        Op::BitwiseOr | Op::LogicalOr => "{0} | {1}",
        Op::BitwiseXor => "{0} ^ {1}",
        Op::LogicalNot => "!{0}",
        Op::ShiftLeftLogical => "{0} << {1}",
        Op::ShiftRightLogical => "{0} >> {1}",
        Op::ShiftRightArithmetic => "as_signed({0}) >> {1}",
        Op::IEqual | Op::FOrdEqual | Op::LogicalEqual | Op::PtrEqual => "{0} == {1}",
        Op::INotEqual | Op::FUnordNotEqual | Op::LogicalNotEqual | Op::PtrNotEqual => "{0} != {1}",
        Op::ULessThan | Op::FOrdLessThan => "{0} < {1}",
        Op::ULessThanEqual | Op::FOrdLessThanEqual => "{0} <= {1}",
        Op::UGreaterThan | Op::FOrdGreaterThan => "{0} > {1}",
        Op::UGreaterThanEqual | Op::FOrdGreaterThanEqual => "{0} >= {1}",
        Op::SLessThan => "as_signed({0}) < as_signed({1})",
        Op::SLessThanEqual => "as_signed({0}) <= as_signed({1})",
        Op::SGreaterThan => "as_signed({0}) > as_signed({1})",
        Op::SGreaterThanEqual => "as_signed({0}) >= as_signed({1})",
        Op::FOrdNotEqual => "{0} < {1} || {0} > {1}",
        Op::FUnordEqual => "!({0} < {1} || {0} > {1})",
        Op::FUnordLessThan => "!({0} >= {1})",
        Op::FUnordLessThanEqual => "!({0} > {1})",
        Op::FUnordGreaterThan => "!({0} <= {1})",
        Op::FUnordGreaterThanEqual => "!({0} < {1})",
        Op::IsNan => "isnan({0})",
        Op::IsInf => "isinf({0})",
        Op::IsFinite => "isfinite({0})",
        Op::Select => "{0} ? {1} : {2}",
        Op::UConvert | Op::FConvert | Op::ConvertUToF | Op::ConvertFToU | Op::ConvertPtrToU | Op::ConvertUToPtr => {
            "{0}"
        }
        Op::PtrCastToGeneric | Op::GenericCastToPtr | Op::CopyObject | Op::ExpectKHR => "{0}",
        Op::SConvert | Op::ConvertSToF => "as_signed({0})",
        Op::ConvertFToS => "(long long){0}",
        _ => return None,
    })
}

pub fn of_math(op: Math) -> Option<String> {
    let formula = match op {
        Math::fabs
        | Math::sqrt
        | Math::rsqrt
        | Math::cbrt
        | Math::floor
        | Math::ceil
        | Math::trunc
        | Math::round
        | Math::rint
        | Math::exp
        | Math::exp2
        | Math::exp10
        | Math::expm1
        | Math::log
        | Math::log2
        | Math::log10
        | Math::log1p
        | Math::sin
        | Math::cos
        | Math::tan
        | Math::asin
        | Math::acos
        | Math::atan
        | Math::sinh
        | Math::cosh
        | Math::tanh
        | Math::erf => return Some(format!("{op:?}({{0}})")),
        Math::fmin | Math::fmax | Math::fmod | Math::pow | Math::atan2 | Math::hypot | Math::copysign => {
            return Some(format!("{op:?}({{0}}, {{1}})"));
        }
        Math::fma | Math::mad => "fma({0}, {1}, {2})",
        Math::u_min => "{0} < {1} ? {0} : {1}",
        Math::u_max => "{0} > {1} ? {0} : {1}",
        Math::s_min => "as_signed({0}) < as_signed({1}) ? {0} : {1}",
        Math::s_max => "as_signed({0}) > as_signed({1}) ? {0} : {1}",
        Math::s_abs => "as_signed({0}) < 0 ? -{0} : {0}",
        Math::u_mul_hi => "multiply_high({0}, {1})",
        _ => return None,
    };
    Some(formula.into())
}

/// For a function that the module leaves to the driver's compiler.
pub fn of_intrinsic(name: &str) -> Option<&'static str> {
    name.starts_with("llvm.usub.sat.").then_some("{0} > {1} ? {0} - {1} : 0")
}

/// How a group's reduction, or an atomic operation, combines two values.
pub fn of_combination(op: Op) -> Option<&'static str> {
    Some(match op {
        Op::GroupIAdd | Op::GroupFAdd | Op::AtomicIAdd | Op::AtomicFAddEXT => "{0} + {1}",
        Op::AtomicISub => "{0} - {1}",
        Op::GroupIMulKHR | Op::GroupFMulKHR => "{0} * {1}",
        Op::GroupUMin | Op::GroupFMin | Op::AtomicUMin | Op::AtomicFMinEXT => "{0} < {1} ? {0} : {1}",
        Op::GroupUMax | Op::GroupFMax | Op::AtomicUMax | Op::AtomicFMaxEXT => "{0} > {1} ? {0} : {1}",
        Op::GroupSMin | Op::AtomicSMin => "as_signed({0}) < as_signed({1}) ? {0} : {1}",
        Op::GroupSMax | Op::AtomicSMax => "as_signed({0}) > as_signed({1}) ? {0} : {1}",
        Op::GroupBitwiseAndKHR | Op::AtomicAnd => "{0} & {1}",
        Op::GroupBitwiseOrKHR | Op::AtomicOr => "{0} | {1}",
        Op::GroupBitwiseXorKHR | Op::AtomicXor => "{0} ^ {1}",
        Op::AtomicExchange => "{1}",
        _ => return None,
    })
}

/// For one component of a vector, with `#` in place of the axis. The engine takes no global offset.
pub fn of_built_in(built_in: BuiltIn) -> Option<&'static str> {
    Some(match built_in {
        BuiltIn::GlobalInvocationId => "(u64)blockIdx.# * blockDim.# + threadIdx.#",
        BuiltIn::GlobalSize => "(u64)gridDim.# * blockDim.#",
        BuiltIn::GlobalOffset => "0",
        BuiltIn::LocalInvocationId => "threadIdx.#",
        BuiltIn::WorkgroupId => "blockIdx.#",
        BuiltIn::WorkgroupSize | BuiltIn::EnqueuedWorkgroupSize => "blockDim.#",
        BuiltIn::NumWorkgroups => "gridDim.#",
        BuiltIn::LocalInvocationIndex => "local_index()",
        _ => return None,
    })
}
