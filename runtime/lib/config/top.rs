//! Where a project begins.

use std::path::Path;

/// The top of the checkout that holds `folder`, or else the folder itself.
pub fn top_of(folder: &Path) -> &Path {
    selvedge_sandbox::repository_top(folder).unwrap_or(folder)
}
