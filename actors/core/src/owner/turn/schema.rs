//! Holding the final answer to the schema that was asked for.

use boon::{Compiler, SchemaIndex, Schemas, SchemeUrlLoader};
use serde_json::Value;

use super::{Turn, TurnFact};
use crate::{
    owner::{Fact, State, fact::note},
    text::abridge,
    types::{Content, TurnEnd},
};

const MAX_CORRECTIONS: usize = 3;
const MAX_FAULT_BYTES: usize = 2000;
const CORRECTION: &str = "[Answer again, with nothing but JSON that fits the schema.";
const PLACE: &str = "selvedge:///answer.json";

fn compile(schema: &Value) -> Result<(Schemas, SchemaIndex), String> {
    let mut compiler = Compiler::new();
    let mut schemas = Schemas::new();
    // One that knows no scheme, so that a `$ref` reads no file.
    compiler.use_loader(Box::new(SchemeUrlLoader::new()));
    compiler.add_resource(PLACE, schema.clone()).map_err(|error| format!("{error:#}"))?;
    let index = compiler.compile(PLACE, &mut schemas).map_err(|error| format!("{error:#}"))?;
    Ok((schemas, index))
}

/// Why `schema` is no JSON Schema, if it is none.
pub fn fault_in_schema(schema: &Value) -> Option<String> {
    compile(schema).err().map(|fault| abridge(&fault, MAX_FAULT_BYTES).into())
}

fn fault_in(answer: &str, schema: &Value) -> Option<String> {
    let (schemas, index) = compile(schema).ok()?;
    match serde_json::from_str(answer) {
        Ok(value) => schemas.validate(&value, index).err().map(|error| format!("{error:#}")),
        Err(error) => Some(format!("it is not JSON: {error}")),
    }
}

/// `None` if the answer fits.
pub(super) fn correct(state: &State, turn: &Turn, answer: &str) -> Option<Vec<Fact>> {
    let schema = turn.options.output_schema.as_ref()?;
    let fault = abridge(&fault_in(answer, schema)?, MAX_FAULT_BYTES).into_owned();
    let own =
        state.prompt.entries.get(turn.first_entry..)?.iter().flat_map(|entry| entry.content());
    let corrections = own
        .filter(|content| matches!(content, Content::Text(text) if text.starts_with(CORRECTION)));
    Some(if corrections.count() < MAX_CORRECTIONS {
        vec![
            note(format!("{CORRECTION}\nSchema: {schema}\nWhat was wrong: {fault}]")),
            TurnFact::Voided.into(),
        ]
    } else {
        super::end(state, TurnEnd::Failed(format!("the answer does not fit its schema: {fault}")))
    })
}
