use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;

use super::Arguments;
use crate::event::{Action, Edit};

#[derive(Deserialize, JsonSchema)]
pub(super) struct ApplyPatch {
    /// The whole patch.
    #[serde(alias = "patch")]
    input: String,
}

impl Arguments for ApplyPatch {
    const NAME: &str = "apply_patch";
    const DESCRIPTION: &str = "Changes files, all or none. The format:
*** Begin Patch
*** Add File: new.txt
+a line
*** Update File: old.py
*** Move to: optional/new_name.py
@@ def optional_enclosing_line():
 context
-removed
+added
*** Delete File: gone.txt
*** End Patch";

    fn action(self, cwd: &Path) -> Result<Action, String> {
        Ok(Action::Edit(Edit::Patch { text: self.input, cwd: cwd.into() }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct EditFile {
    path: PathBuf,
    /// The exact text to replace. Empty to make a new file.
    old_string: String,
    new_string: String,
    /// Replace every occurrence. Otherwise there must be exactly one.
    replace_all: Option<bool>,
}

impl Arguments for EditFile {
    const NAME: &str = "edit_file";
    const DESCRIPTION: &str = "Replaces one exact string in a file with another.";

    fn action(self, cwd: &Path) -> Result<Action, String> {
        let everywhere = self.replace_all == Some(true);
        Ok(Action::Edit(Edit::Replace {
            path: cwd.join(self.path),
            old: self.old_string,
            new: self.new_string,
            everywhere,
        }))
    }
}

#[derive(Deserialize, JsonSchema)]
pub(super) struct ViewImage {
    path: PathBuf,
}

impl Arguments for ViewImage {
    const NAME: &str = "view_image";
    const DESCRIPTION: &str = "Shows you a PNG, JPEG, GIF or WebP file.";

    fn action(self, cwd: &Path) -> Result<Action, String> {
        Ok(Action::ViewImage(cwd.join(self.path)))
    }
}
