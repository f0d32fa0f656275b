//! Models, and what their calls have cost.

use std::collections::BTreeMap;

use super::{Connection, Outcome, blocking};
use crate::{
    Model as _, ModelName, Usage,
    protocol::{Tokens, params::*, replies::*},
};

const MAX_TITLED_THREADS: usize = 100;

/// The default, its fallbacks, and then all others that anything is known of.
pub async fn list(client: &Connection, params: ModelList) -> Outcome<Listed<Model>> {
    let config = client.server.config();
    let providers = &client.server.setup.providers;
    let settings = config.settings(".".into());
    let table = config.providers();
    let include_hidden = params.include_hidden == Some(true);
    let default =
        if include_hidden { config.default_model().ok() } else { Some(config.default_model()?) };
    let mut names: Vec<_> = default.iter().chain(&settings.fallbacks).cloned().collect();
    futures::future::join_all(names.iter().map(|name| providers.discover(name))).await;
    let in_use = names.clone();
    names.extend(providers.models().into_iter().filter(|name| !in_use.contains(name)));
    let efforts = ["low", "medium", "high"]
        .map(|effort| Effort { reasoning_effort: effort.into(), description: effort.into() });
    let describe = |model: &ModelName| {
        let is_default = Some(model) == default.as_ref();
        let id = if is_default { model.name.clone() } else { model.to_string() };
        let key = table.get(&model.provider).and_then(|provider| provider.env_key.as_ref());
        let info = providers.info(model);
        Model {
            model: id.clone(),
            display_name: id.clone(),
            id,
            description: format!("Served by {}", model.provider),
            hidden: !in_use.contains(model)
                && key.is_some_and(|key| std::env::var_os(key).is_none()),
            is_default,
            default_reasoning_effort: settings.effort.as_deref().unwrap_or("medium").into(),
            supported_reasoning_efforts: efforts.to_vec(),
            qualified_name: model.to_string(),
            context_window: info.context_window,
            max_output_tokens: info.max_output_tokens,
            input_price: info.input_price,
            cached_input_price: info.cached_input_price,
            cache_write_price: info.cache_write_price,
            output_price: info.output_price,
        }
    };
    Ok(names.iter().map(describe).filter(|model| include_hidden || !model.hidden).collect())
}

#[derive(Default)]
struct Sums(BTreeMap<String, Usage>);

impl Sums {
    fn add(&mut self, name: impl ToString, usage: Usage) {
        *self.0.entry(name.to_string()).or_default() += usage;
    }

    fn in_order(self) -> Vec<Spent> {
        self.0
            .into_iter()
            .map(|(name, usage)| Spent { name, title: None, tokens: usage.into() })
            .collect()
    }

    fn dearest_first(self) -> Vec<Spent> {
        let mut sums = self.in_order();
        sums.sort_by_key(|sum| std::cmp::Reverse((sum.tokens.cost_usd, sum.tokens.total_tokens)));
        sums
    }
}

/// Points of a rising curve. It gets coarser as it gets longer, and always ends with the latest.
#[derive(Default)]
struct Series {
    points: Vec<SpentBy>,
    seen: usize,
    halvings: u32,
}

impl Series {
    const MAX_POINTS: usize = 256;

    fn add(&mut self, point: SpentBy) {
        if !self.seen.is_multiple_of(1 << self.halvings) {
            self.points.pop();
        } else if self.points.len() == Self::MAX_POINTS {
            self.points = self.points.drain(..).skip(1).step_by(2).collect();
            self.halvings += 1;
        }
        self.points.push(point);
        self.seen += 1;
    }
}

pub async fn usage(client: &Connection, params: UsageRead) -> Outcome<Spending> {
    let runtime = client.server.runtime.clone();
    blocking(move || {
        let zone = jiff::tz::TimeZone::system();
        let mut total = Usage::default();
        let [mut days, mut projects, mut models, mut threads] = <[Sums; 4]>::default();
        let mut series = Series::default();
        runtime.charges(params.since_ms.unwrap_or_default(), |charge| {
            if params
                .thread_id
                .is_some_and(|wanted| wanted != charge.root && wanted != charge.thread)
            {
                return;
            }
            let at = jiff::Timestamp::from_millisecond(charge.at as i64).unwrap_or_default();
            total += charge.usage;
            series.add(SpentBy {
                at_ms: charge.at,
                cost_usd: total.known_cost,
                total_tokens: total.total(),
            });
            days.add(at.to_zoned_datetime(zone.clone()).date(), charge.usage);
            projects.add(charge.project.display(), charge.usage);
            models.add(charge.model, charge.usage);
            threads.add(charge.root, charge.usage);
        })?;
        let total = Tokens::from(total);
        let mut by_thread = threads.dearest_first();
        for sum in by_thread.iter_mut().take(MAX_TITLED_THREADS) {
            let info = sum.name.parse().ok().and_then(|id| runtime.thread(id).info().ok());
            sum.title = info.map(|info| info.name.unwrap_or(info.preview));
        }
        Ok(Spending {
            total_usd: total.cost_usd,
            total,
            by_day: days.in_order(),
            by_project: projects.dearest_first(),
            by_model: models.dearest_first(),
            by_thread,
            over_time: series.points,
        })
    })
    .await
}
