//! Other machines, which tell of a task, ask, are lost and start again.

use selvedge_core::{
    owner::{CallResult, Intent, OperationResult, Product},
    types::*,
};
use serde_json::json;

use crate::world::{Running, World};

const RECORDS_IN_AN_ATTEMPT: u64 = 3;

impl World {
    fn ask_of_a_worker(&mut self) -> Ask {
        let [id, thread] =
            [self.fresh::<AskId>().to_string(), self.fresh::<ThreadId>().to_string()];
        let subject = Subject::Questions(Vec::new());
        let ask = json!({ "id": id, "thread": thread, "turn": id, "item": id, "reason": "", "subject": subject, "at": 0, "sandbox": SandboxMode::ReadOnly });
        serde_json::from_value(ask).unwrap()
    }

    pub fn follow_task(
        &mut self,
        running: &mut Running,
        intent: &Intent,
        goal: Option<Goal>,
    ) -> OperationResult {
        let selvedge_core::owner::Means::Task(delegated) = &intent.means else {
            panic!("it has no task")
        };
        // An operation knows only the cursor that it began with, so some news comes twice.
        running.records_read += 1;
        let count = delegated.cursor.count + running.records_read;
        if !self.calm && !running.operation.stop && !self.one_in(4) {
            let id = self.fresh::<ItemId>();
            let said = json!({ "id": id, "turn": id, "body": Body::AgentMessage("so far".into()), "abandoned": false, "receipt": null });
            let mut news = News {
                attempt: 1 + (count / RECORDS_IN_AN_ATTEMPT) as u32,
                items: vec![serde_json::from_value(said).unwrap()],
                asks: Vec::from_iter(self.one_in(3).then(|| self.ask_of_a_worker())),
                ..News::default()
            };
            news.usage.input = 100 * (count % RECORDS_IN_AN_ATTEMPT);
            return OperationResult::News {
                cursor: Cursor { position: count, count },
                news: Box::new(news),
            };
        }
        let (end, outcome) = match () {
            () if running.operation.stop => (Some(TurnEnd::Interrupted), Outcome::Interrupted),
            () if self.one_in(6) => (None, Outcome::Unknown),
            () => (Some(TurnEnd::Completed), Outcome::Succeeded),
        };
        let goal = goal.map(|mut goal| {
            goal.status = GoalStatus::Blocked;
            goal
        });
        let controls_taken = delegated.controls.len().saturating_sub(self.one_in(3).into());
        let product =
            Product::Task(TaskEnd { end, answer: "done there".into(), goal, controls_taken });
        CallResult { product, ..CallResult::saying(outcome, "") }.into()
    }
}
