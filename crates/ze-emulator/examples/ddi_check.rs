//! Prints a C file that compiles only if the emulator's tables agree with the `ze_ddi.h` whose path is the argument.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: ddi_check <path of ze_ddi.h>")?;
    let header = std::fs::read_to_string(&path)?;
    println!("#include <stddef.h>\n#include \"{path}\"");
    for (table, entries) in ze_emulator::tables::TABLES {
        let prefix = table.replace("global", "").replace("_exp", "").replace('_', "");
        for (index, function, minor) in *entries {
            if *minor > 4 && !header.contains(&format!("ze_pfn{}_t", &function[2..])) {
                eprintln!("not checked, since this header predates it: {function}");
                continue;
            }
            let field = &function["ze".len() + prefix.len()..];
            println!(
                "_Static_assert(offsetof(ze_{table}_dditable_t, pfn{field}) == {index} * sizeof(void*), \"{function}\");"
            );
        }
    }
    Ok(())
}
