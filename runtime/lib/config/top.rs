//! Where a project begins.

use std::path::Path;

/// The top of the checkout that holds `folder`, or else the folder itself.
pub fn top_of(folder: &Path) -> &Path {
    folder.ancestors().find(|above| selvedge_sandbox::is_repository_top(above)).unwrap_or(folder)
}
