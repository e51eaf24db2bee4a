//! Prints a C file that compiles only if the emulator's tables agree with the `ze_ddi.h` whose path is the argument.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let path = std::env::args().nth(1).ok_or("usage: ddi_check <path of ze_ddi.h>")?;
    println!("#include <stddef.h>\n#include \"{path}\"");
    for (table, entries) in ze_emulator::tables::TABLES {
        let prefix = table.replace("global", "").replace("_exp", "").replace('_', "");
        for (index, function, _) in *entries {
            let field = &function["ze".len() + prefix.len()..];
            println!(
                "_Static_assert(offsetof(ze_{table}_dditable_t, pfn{field}) == {index} * sizeof(void*), \"{function}\");"
            );
        }
    }
    Ok(())
}
