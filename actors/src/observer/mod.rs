//! Projections of the log. Nothing here creates a fact.

mod event;
mod feed;
pub(crate) mod history;
pub(crate) mod index;
pub(crate) mod listing;
mod subscription;

pub use event::event_of;
pub use event::{Delta, DeltaKind, Event, Happening, Notice, NoticeKind, Status};
pub(crate) use feed::{Feed, LiveText};
pub use history::{Page, Paging, TurnInfo};
pub use listing::{Query, ThreadInfo};
pub use subscription::Subscription;
