//! Compiled kernels in the folder that `ZE_EMULATOR_CACHE` names, so that each process need not compile them anew.

use crate::variable;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;

/// The place of one compiled program.
pub struct Entry(PathBuf);

impl Entry {
    /// `None` if no folder is named.
    pub fn for_key(key: &impl Hash) -> Option<Self> {
        let folder = PathBuf::from(variable("ZE_EMULATOR_CACHE")?);
        let mut hasher = DefaultHasher::new();
        key.hash(&mut hasher);
        Some(Self(folder.join(format!("{:016x}.bin", hasher.finish()))))
    }

    pub fn read(&self) -> Option<Vec<u8>> {
        fs::read(&self.0).ok()
    }

    /// Other processes see all of the file or none. A failure costs them only a compilation, so it is not reported.
    pub fn write(&self, binary: &[u8]) {
        let unfinished = self.0.with_extension(std::process::id().to_string());
        let _ = fs::create_dir_all(self.0.with_file_name(""))
            .and_then(|()| fs::write(&unfinished, binary))
            .and_then(|()| fs::rename(&unfinished, &self.0));
    }
}
