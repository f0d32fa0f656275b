//! `selvedge models`.

use anyhow::Result;
use indicatif::HumanCount;

use crate::{
    Usd,
    cli::ui::{
        flags::Format,
        render::Styles,
        terminal::{note, say, say_json},
        text::brief,
        usage::old_prices,
    },
    client::Client,
    protocol::{method, params::ModelList},
};

pub async fn run(client: &mut Client, format: Format) -> Result<()> {
    let models =
        client.call(method::ModelList, &ModelList { include_hidden: Some(true) }).await?.data;
    if format.json {
        return models.iter().try_for_each(say_json);
    }
    let row = |mark: char, name: &str, cells: [String; 6]| {
        let cells: String = cells.iter().map(|cell| format!(" {cell:>10}")).collect();
        format!("{mark} {:34}{cells}", brief(name, 60))
    };
    say(Styles::stdout()
        .on(row(
            ' ',
            "model",
            ["window", "output", "$ input", "$ cached", "$ written", "$ output"].map(Into::into),
        ))
        .bold())?;
    let tokens =
        |count: Option<u64>| count.map_or("?".into(), |count| HumanCount(count).to_string());
    let price = |price: Option<Usd>| price.map_or("?".into(), |price| f64::from(price).to_string());
    for model in models {
        let cells = [
            tokens(model.context_window),
            tokens(model.max_output_tokens),
            price(model.input_price),
            price(model.cached_input_price.or(model.input_price)),
            price(model.cache_write_price.or(model.input_price)),
            price(model.output_price),
        ];
        say(row(if model.is_default { '*' } else { ' ' }, &model.qualified_name, cells))?;
    }
    note(
        "Prices are for a million tokens. Add or change them under [models.\"provider/name\"] in config.toml.",
    );
    old_prices().into_iter().for_each(note);
    Ok(())
}
