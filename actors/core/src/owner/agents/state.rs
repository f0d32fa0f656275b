use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Report;
use crate::types::{Entry, Json, Said, ThreadId};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Agents {
    pub children: Vec<Child>,
    /// Also if all have been deleted since.
    pub has_had_children: bool,
    pub inbox: Vec<Json<Report>>,
    pub owed: OwedAnswers,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct Child {
    pub id: ThreadId,
    pub task: String,
    pub tasks_given: u32,
    pub tasks_answered: u32,
    /// The position at which its work was last merged, unless that has been undone.
    pub merged_at: Option<u64>,
}

/// What a sub-agent owes its parent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::owner) struct OwedAnswers {
    pub unanswered: Vec<String>,
    pub tasks_given: u32,
    /// What it said to those tasks that a later one has overtaken.
    pub earlier_answers: String,
    /// Whether it has changed a file for them.
    pub has_changes: bool,
}

impl Agents {
    /// One result answers all the tasks that a sub-agent was given meanwhile.
    pub fn keep_overtaken_answer(&mut self, last_entry: Option<&Arc<Entry>>) {
        let Some(entry) = last_entry.filter(|_| self.owed.unanswered.len() > 1) else { return };
        for part in entry.parts() {
            if let Said::Text(text) = &part.said {
                self.owed.earlier_answers += &format!("{text}\n\n");
            }
        }
    }

    pub(super) fn child_mut(&mut self, id: ThreadId) -> Option<&mut Child> {
        self.children.iter_mut().find(|child| child.id == id)
    }
}

impl Child {
    pub fn is_busy(&self) -> bool {
        self.tasks_answered < self.tasks_given
    }
}
