//! Prints a C file that compiles only if this crate agrees with the `ze_api.h` whose path is the argument.

use level_zero_sys::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: abi_check <path of ze_api.h>")?;
    let check = |left: &str, right: usize| println!("_Static_assert({left} == {right}, \"{left}\");");

    println!("#include <stddef.h>\n#include \"{path}\"");
    for (name, value) in RESULTS.iter().chain(STRUCTURE_TYPES).chain(FLAGS).chain(CONSTANTS_AFTER_1_4) {
        check(name, *value as usize);
    }
    for layout in STRUCTURES.iter().chain(STRUCTURES_AFTER_1_4) {
        check(&format!("sizeof({})", layout.name), layout.size);
        for (field, offset) in layout.fields {
            check(&format!("offsetof({}, {})", layout.name, field.trim_start_matches("r#")), *offset);
        }
    }
    // C cannot name a function's parameters, but a call with too few or too many does not compile.
    for (name, parameters) in FUNCTIONS {
        check(&format!("sizeof({name}({}))", vec!["0"; *parameters].join(", ")), size_of::<ze_result_t>());
    }
    Ok(())
}
