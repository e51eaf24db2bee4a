//! Prints a C file that compiles only if this crate agrees with the `ze_api.h` whose path is the argument.

use level_zero_sys::*;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: abi_check <path of ze_api.h>")?;
    let header = std::fs::read_to_string(&path)?;
    let declared = |name: &str| {
        let found = header.contains(name);
        if !found {
            eprintln!("not checked, since this header predates it: {name}");
        }
        found
    };
    let check = |left: &str, right: usize| println!("_Static_assert({left} == {right}, \"{left}\");");

    println!("#include <stddef.h>\n#include \"{path}\"");
    let newer = CONSTANTS_AFTER_1_4.iter().filter(|(name, _)| declared(name));
    for (name, value) in RESULTS.iter().chain(STRUCTURE_TYPES).chain(FLAGS).chain(newer) {
        check(name, *value as usize);
    }
    for layout in STRUCTURES.iter().chain(STRUCTURES_AFTER_1_4.iter().filter(|layout| declared(layout.name))) {
        check(&format!("sizeof({})", layout.name), layout.size);
        for (field, offset) in layout.fields {
            check(&format!("offsetof({}, {})", layout.name, field.trim_start_matches("r#")), *offset);
        }
    }
    Ok(())
}
